// Finds the neurons that are not zero. A warp votes, so each list comes out in ascending order.

// How many lanes before this one voted yes.
__device__ __forceinline__ int votes_before(unsigned votes) {
    return __popc(votes & ((1u << threadIdx.x % WARP) - 1));
}

// A warp loads this many values for each lane before it looks at any.
constexpr int LOADS_PER_LANE = 4;
constexpr int STRETCH = LOADS_PER_LANE * WARP;

// One warp for each row of `rows`, which is (batch, y, 1, x and feature). See ActiveRows for the result.
__device__ __forceinline__ void list_active_rows(View<const float> rows, Index features, View<int> places,
                                                 View<float> values, View<int> starts) {
    const Index row = quotient(thread_number(), WARP), length = rows.shape.f;
    if (row >= rows.shape.b * rows.shape.y) return;
    const Index b = quotient(row, rows.shape.y), y = modulo(row, rows.shape.y), lane = threadIdx.x % WARP;
    int count = 0;
    for (Index first = 0; first < length; first += STRETCH) {
        float loaded[LOADS_PER_LANE];
#pragma unroll
        for (int n = 0; n < LOADS_PER_LANE; n++) {
            const Index place = first + n * WARP + lane;
            loaded[n] = place < length ? rows(b, y, 0, place) : 0.0f;
        }
#pragma unroll
        for (int n = 0; n < LOADS_PER_LANE; n++) {
            const Index place = first + n * WARP + lane;
            const unsigned votes = __ballot_sync(ALL_LANES, loaded[n] != 0.0f);
            const int entry = count + votes_before(votes);
            if (place < length && modulo(place, features) == 0)
                starts(b, y, 0, quotient(place, features)) = entry;
            if (loaded[n] != 0.0f) {
                places(b, y, 0, entry) = int(place);
                values(b, y, 0, entry) = loaded[n];
            }
            count += __popc(votes);
        }
    }
    if (lane == 0) starts(b, y, 0, starts.shape.f - 1) = count;
}

// Each site sends one patch: the sum of its active features' patches, in the order of the features.
// `weights` is (1, 1, feature, patch) and `sent` is (batch, y, x, patch); a patch is padded to a multiple
// of 4. One warp makes one piece of one site's patch, in which each lane has VECTORS times 4 elements.
// Each group of `pieces.b` batch elements has `blocks` blocks.
template <int WARPS, int VECTORS>
__device__ __forceinline__ void send_active_patches(View<const float> source, View<const float> weights,
                                                    View<float> sent, Extent pieces, Index blocks) {
    __shared__ int active_features[WARPS][STRETCH];
    __shared__ float active_values[WARPS][STRETCH];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Index number = modulo(blockIdx.x, blocks) * WARPS + warp;
    if (number >= pieces.size()) return;
    const Point piece = pieces.point(number) + Point{quotient(blockIdx.x, blocks) * pieces.b, 0, 0, 0};
    const Index first_element = (piece.f * VECTORS * WARP + lane) * 4, patch = sent.shape.f;

    float4 sums[VECTORS] = {};
    for (Index first = 0; first < source.shape.f; first += STRETCH) {
        float loaded[LOADS_PER_LANE];
#pragma unroll
        for (int n = 0; n < LOADS_PER_LANE; n++) {
            const Index f = first + n * WARP + lane;
            loaded[n] = f < source.shape.f ? source(piece.b, piece.y, piece.x, f) : 0.0f;
        }
        int count = 0;
#pragma unroll
        for (int n = 0; n < LOADS_PER_LANE; n++) {
            const unsigned votes = __ballot_sync(ALL_LANES, loaded[n] != 0.0f);
            if (loaded[n] != 0.0f) {
                active_features[warp][count + votes_before(votes)] = int(first + n * WARP + lane);
                active_values[warp][count + votes_before(votes)] = loaded[n];
            }
            count += __popc(votes);
        }
        __syncwarp();  // the list is written
#pragma unroll 4
        for (int entry = 0; entry < count; entry++) {
            const Index f = active_features[warp][entry];
            const float value = active_values[warp][entry];
#pragma unroll
            for (int n = 0; n < VECTORS; n++) {
                // Lanes past the patch load its last vector again, and never store it.
                const Index element = min(first_element + n * WARP * 4, patch - 4);
                const float4 weight = reinterpret_cast<const float4 &>(weights(0, 0, f, element));
                sums[n].x = fmaf(value, weight.x, sums[n].x);
                sums[n].y = fmaf(value, weight.y, sums[n].y);
                sums[n].z = fmaf(value, weight.z, sums[n].z);
                sums[n].w = fmaf(value, weight.w, sums[n].w);
            }
        }
        __syncwarp();  // the list is used
    }
#pragma unroll
    for (int n = 0; n < VECTORS; n++) {
        const Index element = first_element + n * WARP * 4;
        if (element < patch) reinterpret_cast<float4 &>(sent(piece.b, piece.y, piece.x, element)) = sums[n];
    }
}
