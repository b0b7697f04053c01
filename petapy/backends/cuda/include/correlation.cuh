// The gradient of shared weights as a matrix product. A row is a source feature, a column is an entry of the
// patch, and the depth runs over a stretch of one batch element's source sites.

struct SiteStretch {
    Extent sites;  // (1, y, x, 1)
    Index b, first, count;
    __device__ __forceinline__ Point site(Index k) const { return sites.point(first + k); }
};

struct SourceFeatures {
    typedef Index Row;
    View<const float> source;
    SiteStretch stretch;
    Index first_feature;
    __device__ __forceinline__ Row row(int number) const { return first_feature + number; }
    __device__ __forceinline__ float operator()(Row feature, Index k) const {
        const Point site = stretch.site(k);
        return k < stretch.count && feature < source.shape.f ? source(stretch.b, site.y, site.x, feature)
                                                             : 0.0f;
    }
};

// The target that a source reaches through a tap, or -1 if the tap falls between two targets.
__device__ __forceinline__ Index target_of_tap(Axis axis, Index source, Index tap) {
    const Index scaled = tap - axis.tap(source, 0);
    return scaled >= 0 && modulo(scaled, axis.target_step) == 0 ? quotient(scaled, axis.target_step) : -1;
}

// `parts` is (batch, stretch, source feature, patch). Blocks are numbered in the same way, by tiles.
template <class Sums>
__device__ __forceinline__ void correlate(View<const float> source, View<const float> target, Axis along_y,
                                          Axis along_x, Index stretch_length, Extent tiles,
                                          View<float> parts) {
    constexpr int COLUMNS = Sums::COLUMNS;
    const Point block = tiles.point(blockIdx.x);
    const Extent sites{1, source.shape.y, source.shape.x, 1},
        patch{1, along_y.taps, along_x.taps, target.shape.f};
    const Index first_site = block.y * stretch_length;
    const SiteStretch stretch{sites, block.b, first_site, min(stretch_length, sites.size() - first_site)};
    const Index first_feature = block.x * TILE_ROWS, first_entry = block.f * COLUMNS;

    const auto seen = [&](Index k, int column) {
        const Point site = stretch.site(k), entry = patch.point(first_entry + column);
        const Index y = target_of_tap(along_y, site.y, entry.y), x = target_of_tap(along_x, site.x, entry.x);
        const bool exists = (k < stretch.count) & (first_entry + column < patch.size()) &
                            is_within(y, target.shape.y) & is_within(x, target.shape.x);
        return exists ? target(block.b, y, x, entry.f) : 0.0f;
    };
    const Product<COLUMNS> &product = multiply_tile<Sums>(
        SourceFeatures{source, stretch, first_feature},
        [&](Index k, int column) {
            return float4{seen(k, column), seen(k, column + 1), seen(k, column + 2), seen(k, column + 3)};
        },
        stretch.count);

    const int column = threadIdx.x % COLUMNS;
    for (int row = threadIdx.x / COLUMNS; row < TILE_ROWS; row += TILE_THREADS / COLUMNS)
        if (first_feature + row < parts.shape.x && first_entry + column < parts.shape.f)
            parts(block.b, block.y, first_feature + row, first_entry + column) = product.at[row][column];
}
