// Shift convolution as a matrix product. A row is a site of the target, in any batch element.

// As petapy.ir.shifting.ShiftAxis, without the shifts.
struct ShiftAxis {
    Index stride, start;
    Span displaced;
    __device__ __forceinline__ bool displaces(Index target) const {
        return (target >= displaced.first) & (target < displaced.end);
    }
};

struct ShiftedSource {
    struct Site {
        const float *first;
        Index displaced;
    };
    View<const float> source;
    View<const long long> offsets;  // (1, 1, displaced or not, feature)
    ShiftAxis along_y, along_x;

    __device__ __forceinline__ Site site(Point at) const {
        return {&source(at.b, at.y * along_y.stride + along_y.start, at.x * along_x.stride + along_x.start, 0),
                along_y.displaces(at.y) & along_x.displaces(at.x)};
    }
    __device__ __forceinline__ float operator()(Site site, Index f) const {
        return f < source.shape.f ? site.first[offsets(0, 0, site.displaced, f)] : 0.0f;
    }
};

// The left factor of a tile. Rows past the last site repeat it.
struct ShiftedRows : ShiftedSource {
    using Row = Site;
    Extent sites;
    Index first_row;
    __device__ __forceinline__ Row row(int number) const {
        return site(sites.point(min(first_row + number, sites.size() - 1)));
    }
};

// `weights` is (1, 1, depth, columns), padded with zeros to whole tiles.
template <class Sums, class Fetch, class Finish>
__device__ __forceinline__ void convolve_shifted(ShiftedSource shifted, View<const float> weights, Extent target,
                                                 Fetch fetch, Finish finish) {
    constexpr int COLUMNS = Sums::COLUMNS;
    const Index tiles_across = quotient(target.f + COLUMNS - 1, COLUMNS);
    const Index first_row = quotient(blockIdx.x, tiles_across) * TILE_ROWS;
    const Index first_column = modulo(blockIdx.x, tiles_across) * COLUMNS;
    const Extent sites{target.b, target.y, target.x, 1};
    const Product<COLUMNS> &product = multiply_tile<Sums>(
        ShiftedRows{shifted, sites, first_row},
        [&](Index k, int column) { return reinterpret_cast<const float4 &>(weights(0, 0, k, first_column + column)); },
        shifted.source.shape.f);

    const int column = threadIdx.x % COLUMNS;
    if (first_column + column >= target.f) return;
    for (int row = threadIdx.x / COLUMNS; row < TILE_ROWS && first_row + row < sites.size();
         row += TILE_THREADS / COLUMNS) {
        const Point at = sites.point(first_row + row) + Point{0, 0, 0, first_column + column};
        finish(at, fetch(at), product.at[row][column]);
    }
}
