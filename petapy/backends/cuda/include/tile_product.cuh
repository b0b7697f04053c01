// One block multiplies a tile of two matrices that need not exist in memory: the operands are functions.
// While it multiplies one slice of the depth from shared memory, the next is on its way into registers.

#ifndef EMULATED
// Hides where a value came from. The compiler would otherwise work it out again in each turn of a loop.
template <class T> __device__ __forceinline__ T in_register(T value) {
    if constexpr (sizeof(T) == 4)
        asm volatile("" : "+r"(value));
    else
        asm volatile("" : "+l"(value));
    return value;
}

__device__ __forceinline__ float round_to_tf32(float value) {
    unsigned bits = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
    return __uint_as_float(bits);
}

__device__ __forceinline__ void mma_tf32(float (&sums)[4], const float (&left)[4], const float (&right)[2]) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(__float_as_uint(left[0])), "r"(__float_as_uint(left[1])),
                   "r"(__float_as_uint(left[2])), "r"(__float_as_uint(left[3])),
                   "r"(__float_as_uint(right[0])), "r"(__float_as_uint(right[1])));
#endif
}
#endif

constexpr int TILE_ROWS = 64, TILE_THREADS = 128;

// The padding spreads a warp's reads over the banks of shared memory.
template <int COLUMNS, int DEPTH> struct alignas(16) Slice {
    float left[TILE_ROWS][DEPTH + 4];
    float right[DEPTH][COLUMNS + 8];
};

template <int COLUMNS> struct alignas(16) Product {
    float at[TILE_ROWS][COLUMNS + 8];
};

// Float32. Each thread keeps up to 8 x 4 sums in registers, and adds to them in the order of the depth.
template <int TILE_COLUMNS> struct FloatSums {
    static constexpr int COLUMNS = TILE_COLUMNS, DEPTH = 16;
    static constexpr int THREADS_ACROSS = COLUMNS / 4, THREADS_DOWN = TILE_THREADS / THREADS_ACROSS;
    static constexpr int ROWS = TILE_ROWS / THREADS_DOWN;
    float sums[ROWS][4] = {};

    static __device__ __forceinline__ float operand(float value) { return value; }

    // Four successive threads form a square, because shared memory serves a vector to two neighbours at once.
    static __device__ __forceinline__ int row(int n) {
        return threadIdx.x / (2 * THREADS_ACROSS) * 2 + threadIdx.x / 2 % 2 + n * THREADS_DOWN;
    }
    static __device__ __forceinline__ int first_column() {
        return (threadIdx.x / 4 % (THREADS_ACROSS / 2) * 2 + threadIdx.x % 2) * 4;
    }

    __device__ __forceinline__ void add(const Slice<COLUMNS, DEPTH> &slice) {
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth += 4) {
            float4 right[4];
#pragma unroll
            for (int k = 0; k < 4; k++)
                right[k] = reinterpret_cast<const float4 &>(slice.right[depth + k][first_column()]);
#pragma unroll
            for (int n = 0; n < ROWS; n++) {
                const float4 left = reinterpret_cast<const float4 &>(slice.left[row(n)][depth]);
                add_row(sums[n], left.x, right[0]);
                add_row(sums[n], left.y, right[1]);
                add_row(sums[n], left.z, right[2]);
                add_row(sums[n], left.w, right[3]);
            }
        }
    }

    static __device__ __forceinline__ void add_row(float (&sums)[4], float left, float4 right) {
        sums[0] = fmaf(left, right.x, sums[0]);
        sums[1] = fmaf(left, right.y, sums[1]);
        sums[2] = fmaf(left, right.z, sums[2]);
        sums[3] = fmaf(left, right.w, sums[3]);
    }

    __device__ __forceinline__ void store(Product<COLUMNS> &product) const {
#pragma unroll
        for (int n = 0; n < ROWS; n++)
            reinterpret_cast<float4 &>(product.at[row(n)][first_column()]) =
                float4{sums[n][0], sums[n][1], sums[n][2], sums[n][3]};
    }
};

// TF32. Each of the four warps has a quarter of the tile, as fragments of 16 x 8 sums.
// The instruction fixes which lane holds which element: lanes come in eight groups of four.
template <int TILE_COLUMNS> struct TensorSums {
    static constexpr int COLUMNS = TILE_COLUMNS, DEPTH = 32;
    static constexpr int DOWN = TILE_ROWS / 2 / 16, ACROSS = COLUMNS / 2 / 8;
    float sums[DOWN][ACROSS][4] = {};

    static __device__ __forceinline__ float operand(float value) { return round_to_tf32(value); }
    static __device__ __forceinline__ int group() { return threadIdx.x % WARP / 4; }
    static __device__ __forceinline__ int member() { return threadIdx.x % 4; }
    static __device__ __forceinline__ int first_row(int down) {
        return threadIdx.x / WARP / 2 * (TILE_ROWS / 2) + down * 16;
    }
    static __device__ __forceinline__ int first_column(int across) {
        return threadIdx.x / WARP % 2 * (COLUMNS / 2) + across * 8;
    }

    __device__ __forceinline__ void add(const Slice<COLUMNS, DEPTH> &slice) {
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth += 8) {
            const int k = depth + member();
            float left[DOWN][4];
#pragma unroll
            for (int down = 0; down < DOWN; down++)
#pragma unroll
                for (int n = 0; n < 4; n++)
                    left[down][n] = slice.left[first_row(down) + group() + n % 2 * 8][k + n / 2 * 4];
#pragma unroll
            for (int across = 0; across < ACROSS; across++) {
                const int column = first_column(across) + group();
                const float right[2] = {slice.right[k][column], slice.right[k + 4][column]};
#pragma unroll
                for (int down = 0; down < DOWN; down++) mma_tf32(sums[down][across], left[down], right);
            }
        }
    }

    __device__ __forceinline__ void store(Product<COLUMNS> &product) const {
#pragma unroll
        for (int down = 0; down < DOWN; down++)
#pragma unroll
            for (int across = 0; across < ACROSS; across++)
#pragma unroll
                for (int n = 0; n < 4; n++) {
                    const int row = first_row(down) + group() + n / 2 * 8;
                    product.at[row][first_column(across) + member() * 2 + n % 2] = sums[down][across][n];
                }
    }
};

// `left.row(n)` prepares row n of the tile, and `left(row, k)` is an element of it. `right(k, column)` is
// four elements side by side. Both must give zeros past the depth. The product stays in shared memory.
template <class Sums, class Left, class Right>
__device__ __forceinline__ const Product<Sums::COLUMNS> &multiply_tile(Left left, Right right, Index depth) {
    constexpr int COLUMNS = Sums::COLUMNS, DEPTH = Sums::DEPTH;
    constexpr int ROWS_AT_ONCE = TILE_THREADS / DEPTH, LEFT_LOADS = TILE_ROWS / ROWS_AT_ONCE;
    constexpr int VECTORS_ACROSS = COLUMNS / 4, DEPTH_AT_ONCE = TILE_THREADS / VECTORS_ACROSS;
    constexpr int RIGHT_LOADS = (DEPTH + DEPTH_AT_ONCE - 1) / DEPTH_AT_ONCE;
    __shared__ union {
        Slice<COLUMNS, DEPTH> slices[2];
        Product<COLUMNS> product;
    } shared;
    const int left_k = threadIdx.x % DEPTH, left_row = threadIdx.x / DEPTH;
    const int right_k = threadIdx.x / VECTORS_ACROSS, right_column = threadIdx.x % VECTORS_ACROSS * 4;
    const bool loads_right = DEPTH_AT_ONCE <= DEPTH || right_k < DEPTH;

    typename Left::Row rows[LEFT_LOADS];
#pragma unroll
    for (int n = 0; n < LEFT_LOADS; n++) rows[n] = left.row(left_row + n * ROWS_AT_ONCE);

    float next_left[LEFT_LOADS];
    float4 next_right[RIGHT_LOADS] = {};
    const auto load = [&](Index first_k) {
#pragma unroll
        for (int n = 0; n < LEFT_LOADS; n++) next_left[n] = left(rows[n], first_k + left_k);
#pragma unroll
        for (int n = 0; n < RIGHT_LOADS; n++)
            if (loads_right) next_right[n] = right(first_k + right_k + n * DEPTH_AT_ONCE, right_column);
    };
    const auto share = [&](Slice<COLUMNS, DEPTH> &slice) {
#pragma unroll
        for (int n = 0; n < LEFT_LOADS; n++)
            slice.left[left_row + n * ROWS_AT_ONCE][left_k] = Sums::operand(next_left[n]);
#pragma unroll
        for (int n = 0; n < RIGHT_LOADS; n++) {
            const float4 next = next_right[n];
            if (loads_right)
                reinterpret_cast<float4 &>(slice.right[right_k + n * DEPTH_AT_ONCE][right_column]) =
                    float4{Sums::operand(next.x), Sums::operand(next.y), Sums::operand(next.z),
                           Sums::operand(next.w)};
        }
    };

    Sums sums;
    int buffer = 0;
    load(0);
    share(shared.slices[buffer]);
    __syncthreads();
#pragma unroll 1
    for (Index next_k = DEPTH; next_k < depth; next_k += DEPTH, buffer ^= 1) {
        load(next_k);
        __syncwarp();  // keeps the compiler from putting the loads off until after the arithmetic
        sums.add(shared.slices[buffer]);
        share(shared.slices[buffer ^ 1]);
        __syncthreads();  // one slice is used, and the other written
    }
    sums.add(shared.slices[buffer]);
    __syncthreads();  // the slices are used
    sums.store(shared.product);
    __syncthreads();  // the product is written
    return shared.product;
}
