// One thread adds up what one neuron receives, in the order of the sources.
// `weights` is any object with weights(source neuron, tap along y, tap along x, target feature).

// Packed as (tap along y, tap along x, source feature, target feature).
struct SharedWeights {
    View<const float> packed;
    __device__ __forceinline__ float operator()(Point source, Index tap_y, Index tap_x, Index feature) const {
        return packed(tap_y, tap_x, source.f, feature);
    }
};

template <class Weights>
__device__ __forceinline__ float gather(View<const float> source, Weights weights, Axis along_y, Axis along_x,
                                        Point at) {
    const Span rows = along_y.sources(at.y, source.shape.y), columns = along_x.sources(at.x, source.shape.x);
    float sum = 0;
    for (Index y = rows.first; y < rows.end; y++)
        for (Index x = columns.first; x < columns.end; x++)
            for (Index f = 0; f < source.shape.f; f++) {
                const Point from{at.b, y, x, f};
                sum =
                    fmaf(source(from), weights(from, along_y.tap(y, at.y), along_x.tap(x, at.x), at.f), sum);
            }
    return sum;
}

// The neurons of each row that are not zero, as `list_active_rows` leaves them.
struct ActiveRows {
    View<const int> places;  // x * features + f, in ascending order
    View<const float> values;
    View<const int> starts;  // where in these lists each x begins; one more entry marks the end
    Index features;
};

// The same sum as `gather`, without the terms that are zero.
template <class Weights>
__device__ __forceinline__ float gather(ActiveRows source, Weights weights, Axis along_y, Axis along_x,
                                        Point at) {
    const Span rows = along_y.sources(at.y, source.starts.shape.y);
    const Span columns = along_x.sources(at.x, source.starts.shape.f - 1);
    float sum = 0;
    if (columns.first >= columns.end) return sum;
    for (Index y = rows.first; y < rows.end; y++) {
        const Index end = source.starts(at.b, y, 0, columns.end);
        for (Index entry = source.starts(at.b, y, 0, columns.first); entry < end; entry++) {
            const Index place = source.places(at.b, y, 0, entry);
            const Point from{at.b, y, quotient(place, source.features), modulo(place, source.features)};
            const float weight = weights(from, along_y.tap(y, at.y), along_x.tap(from.x, at.x), at.f);
            sum = fmaf(source.values(at.b, y, 0, entry), weight, sum);
        }
    }
    return sum;
}

// Adds up what the sites around a neuron send to it. `sent` is (batch, y, x, one patch of the target).
__device__ __forceinline__ float overlap_patches(View<const float> sent, Index features, Axis along_y,
                                                 Axis along_x, Point at) {
    // The loops have fixed lengths, so that they unroll and all their loads are under way together.
    const Index last_y = floor_quotient(along_y.tap(0, at.y), along_y.source_step);
    const Index last_x = floor_quotient(along_x.tap(0, at.x), along_x.source_step);
    float sum = 0;
    for (Index up = quotient(along_y.taps - 1, along_y.source_step); up >= 0; up--)
        for (Index left = quotient(along_x.taps - 1, along_x.source_step); left >= 0; left--) {
            const Index y = last_y - up, tap_y = along_y.tap(y, at.y);
            const Index x = last_x - left, tap_x = along_x.tap(x, at.x);
            const bool exists = is_within(y, sent.shape.y) & is_within(x, sent.shape.x) &
                                (tap_y < along_y.taps) & (tap_x < along_x.taps);
            sum += exists ? sent(at.b, y, x, (tap_y * along_x.taps + tap_x) * features + at.f) : 0.0f;
        }
    return sum;
}
