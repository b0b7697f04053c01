// A convolution as an implicit matrix product. A row is a cell: the target neurons that see one window of the
// source. A column is a neuron of the cell, and the depth runs over the window. A plain or strided
// convolution has one site in a cell; a transposed one with a stride of 2 has 2 x 2.

// Along one axis, the window of a cell begins at source cell * stride + origin.
// Its targets begin at cell * sites - shift.
struct CellAxis {
    Index stride, origin, sites, shift;
};

// Where a block's tile lies. Blocks are numbered by group, tile of rows and tile of columns, and a group has
// `cells.b` batch elements.
struct Tile {
    Extent cells;
    Index first_b, first_row, first_column;
    __device__ __forceinline__ bool has_row(int row) const { return first_row + row < cells.size(); }
    __device__ __forceinline__ Point cell(int row) const {
        return cells.point(first_row + row) + Point{first_b, 0, 0, 0};
    }
};

// The windows of the source, which is seen as (batch, y, 1, x and feature).
struct Windows {
    struct Row {
        Index y, element;
        const float *corner;  // outside the source, if the window begins in the margin
    };
    View<const float> source;
    Index features;
    Extent window;  // (1, y, 1, x and feature)
    CellAxis along_y, along_x;
    Tile tile;

    __device__ __forceinline__ Row row(int number) const {
        const Point cell = tile.cell(number);
        const Index y = tile.has_row(number) ? cell.y * along_y.stride + along_y.origin : source.shape.y;
        const Index element = (cell.x * along_x.stride + along_x.origin) * features;
        const Index corner = cell.b * source.strides.b + y * source.strides.y + element;
        return {in_register(y), in_register(element), in_register(source.data + corner)};
    }
    __device__ __forceinline__ float operator()(Row row, Index k) const {
        const Index down = quotient(k, window.f), across = modulo(k, window.f);
        const bool exists = (down < window.y) & is_within(row.y + down, source.shape.y) &
                            is_within(row.element + across, source.shape.f);
        const float *address = in_register(row.corner + (down * source.strides.y + across));
        return exists ? __ldg(address) : 0.0f;
    }
};

// The results of a tile are taken in strips of at most this many columns. A strip is the same threads' work in
// a narrow tile as in a wide one, so the width of the tiles changes no total.
constexpr int WIDEST_STRIP = 32;

// `weights` is (1, 1, depth, columns), padded with zeros to whole tiles. `fetch` and `finish` are the map
// that takes each result. All threads call `end_strip` with the number of each strip within its group.
template <class Sums, class Fetch, class Finish, class EndStrip>
__device__ __forceinline__ void
convolve(View<const float> source, Index features, Extent window, View<const float> weights, CellAxis along_y,
         CellAxis along_x, Extent cells, Extent tiles, Extent target, Fetch fetch, Finish finish,
         EndStrip end_strip) {
    constexpr int COLUMNS = Sums::COLUMNS;
    const Point block = tiles.point(blockIdx.x);
    const Tile tile{cells, block.b * cells.b, block.x * TILE_ROWS, block.f * COLUMNS};
    const Product<COLUMNS> &product = multiply_tile<Sums>(
        Windows{source, features, window, along_y, along_x, tile},
        [&](Index k, int column) {
            return reinterpret_cast<const float4 &>(weights(0, 0, k, tile.first_column + column));
        },
        window.size());

    // Each thread now takes one column of a strip, so that a warp touches neighbouring neurons.
    constexpr int STRIP = COLUMNS < WIDEST_STRIP ? COLUMNS : WIDEST_STRIP;
    constexpr int ROW_STEP = TILE_THREADS / STRIP, TOGETHER = 8;
    const Extent cell{1, along_y.sites, along_x.sites, target.f};
    const Index strips = quotient(cell.size() + STRIP - 1, STRIP);
#pragma unroll 1
    for (int left = 0; left < COLUMNS && tile.first_column + left < cell.size(); left += STRIP) {
        const int column = left + threadIdx.x % STRIP;
        const bool has_column = tile.first_column + column < cell.size();
        const Point in_cell = cell.point(tile.first_column + column);
        const auto find_neuron = [&](int row, Point &at) {
            const Point place = tile.cell(row);
            at = {place.b, place.y * along_y.sites + in_cell.y - along_y.shift,
                  place.x * along_x.sites + in_cell.x - along_x.shift, in_cell.f};
            return tile.has_row(row) & is_within(at.y, target.y) & is_within(at.x, target.x);
        };
#pragma unroll 1
        for (int first = threadIdx.x / STRIP; has_column && first < TILE_ROWS; first += TOGETHER * ROW_STEP) {
            decltype(fetch(Point{})) fetched[TOGETHER] = {};
            Point at;
#pragma unroll
            for (int n = 0; n < TOGETHER; n++)
                if (find_neuron(first + n * ROW_STEP, at)) fetched[n] = fetch(at);
#pragma unroll
            for (int n = 0; n < TOGETHER; n++)
                if (find_neuron(first + n * ROW_STEP, at))
                    finish(at, fetched[n], product.at[first + n * ROW_STEP][column]);
        }
        end_strip(block.x * strips + quotient(tile.first_column + left, STRIP));
    }
}
