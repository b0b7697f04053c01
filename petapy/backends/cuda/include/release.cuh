// Stochastic delivery, as petapy.ir.release defines it. A thread takes one stream through the whole batch.

struct Stream {
    unsigned z1, z2, z3;
    __device__ __forceinline__ unsigned next() {
        z1 = ((z1 & 0xFFFFFFFEu) << 12) ^ (((z1 << 13) ^ z1) >> 19);
        z2 = ((z2 & 0xFFFFFFF8u) << 4) ^ (((z2 << 2) ^ z2) >> 25);
        z3 = ((z3 & 0xFFFFFFF0u) << 17) ^ (((z3 << 3) ^ z3) >> 11);
        return z1 ^ z2 ^ z3;
    }
};

struct Streams {
    View<unsigned> z1, z2, z3;
    __device__ __forceinline__ Stream load(Point at) const { return {z1(at), z2(at), z3(at)}; }
    __device__ __forceinline__ void store(Point at, Stream stream) const {
        z1(at) = stream.z1, z2(at) = stream.z2, z3(at) = stream.z3;
    }
};

struct Synapses {
    View<const float> flat;
    View<const long long> sources, rows, columns, targets;
    Axis along_y, along_x;
    __device__ __forceinline__ float operator()(Point from, Point to) const {
        const long long taps = rows[along_y.tap(from.y, to.y)] + columns[along_x.tap(from.x, to.x)];
        return flat[sources(0, from.y, from.x, from.f) + taps + targets(0, to.y, to.x, to.f)];
    }
};

__device__ __forceinline__ double release_threshold(float activity, float dt) {
    return double(activity * dt) * 4294967295.0;
}

// One bit for each entry of each source's patch: whether it passes. Those of silent sources are undefined.
template <class Word> struct Outcomes {
    View<Word> words;  // (batch, y, x, feature and word of its patch)
    Extent patch;
    __device__ __forceinline__ Word &word(Point source, Index entry) const {
        return words(source.b, source.y, source.x, source.f * quotient(patch.size() + 31, 32) + quotient(entry, 32));
    }
};

// `rows` and `columns` are the targets that exist.
__device__ __forceinline__ void draw_outcomes(View<const float> source, Streams streams, Outcomes<unsigned> outcomes,
                                              Axis along_y, Axis along_x, Span rows, Span columns, float dt,
                                              Point at) {
    const Index first_y = along_y.first_target(at.y), first_x = along_x.first_target(at.x);
    const Index entries = outcomes.patch.size();
    Stream stream = streams.load(at);
    for (Point from = at; from.b < source.shape.b; from.b++) {
        if (source(from) == 0) continue;
        const double threshold = release_threshold(source(from), dt);
        for (Index start = 0; start < entries; start += 32) {
            unsigned bits = 0;
            for (Index bit = 0; bit < min(entries - start, Index(32)); bit++) {
                const Point entry = outcomes.patch.point(start + bit);
                const Index y = first_y + entry.y, x = first_x + entry.x;
                if (rows.first <= y && y < rows.end && columns.first <= x && x < columns.end)
                    bits |= unsigned(stream.next() + 1.0 <= threshold) << bit;
            }
            outcomes.word(from, start) = bits;
        }
    }
    streams.store(at, stream);
}

__device__ __forceinline__ void add_released(View<const float> source, View<float> target, Synapses weights,
                                             Outcomes<const unsigned> outcomes, Point at) {
    const Axis along_y = weights.along_y, along_x = weights.along_x;
    const Span rows = along_y.sources(at.y, source.shape.y), columns = along_x.sources(at.x, source.shape.x);
    float sum = target(at);
    for (Index y = rows.first; y < rows.end; y++)
        for (Index x = columns.first; x < columns.end; x++) {
            const Index q = at.y - along_y.first_target(y), p = at.x - along_x.first_target(x);
            const Index entry = (q * outcomes.patch.x + p) * outcomes.patch.f + at.f;
            for (Point from{at.b, y, x, 0}; from.f < source.shape.f; from.f++)
                if (source(from) != 0 && (outcomes.word(from, entry) >> modulo(entry, 32) & 1))
                    sum += weights(from, at);
        }
    target(at) = sum;
}

// All the sources that a target's taps reach, whether they exist or not.
__device__ __forceinline__ Span window(Axis axis, Index target) {
    const Index end = floor_quotient(axis.tap(0, target), axis.source_step) + 1;
    return {end - quotient(axis.taps, axis.source_step), end};
}

__device__ __forceinline__ void draw_and_add(View<const float> source, View<float> target, Streams streams,
                                             Synapses weights, float dt, Point at) {
    const Span rows = window(weights.along_y, at.y), columns = window(weights.along_x, at.x);
    Stream stream = streams.load(at);
    for (Point to = at; to.b < target.shape.b; to.b++) {
        float sum = target(to);
        for (Index y = rows.first; y < rows.end; y++)
            for (Index x = columns.first; x < columns.end; x++) {
                const bool exists = is_within(y, source.shape.y) && is_within(x, source.shape.x);
                for (Point from{to.b, y, x, 0}; from.f < source.shape.f; from.f++)
                    if (stream.next() < release_threshold(exists ? source(from) : 0.0f, dt)) sum += weights(from, to);
            }
        target(to) = sum;
    }
    streams.store(at, stream);
}
