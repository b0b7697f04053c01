// Weights that are not shared: each owner finds its patch through the patch-to-data table.

template <class T> struct Patches {
    View<T> flat;
    View<const int> table;
    Extent size;  // of one patch; its batch length is 1
    Index offset;
    __device__ __forceinline__ T &operator()(Point owner, Index q, Index p, Index feature) const {
        EXPECT(is_within(q, size.y) && is_within(p, size.x) && is_within(feature, size.f));
        const Index start = offset + table(0, owner.y, owner.x, owner.f) * size.size();
        return flat[start + (q * size.x + p) * size.f + feature];
    }
};

// The weights for `gather`, if the source owns the patches.
struct SourcePatches {
    Patches<const float> patches;
    Index step_y, step_x;
    __device__ __forceinline__ float operator()(Point source, Index tap_y, Index tap_x, Index feature) const {
        return patches(source, quotient(tap_y, step_y), quotient(tap_x, step_x), feature);
    }
};

// The neuron that an entry of an owner's patch belongs to. It may lie outside the other view.
__device__ __forceinline__ Point partner(Point owner, Point entry, Axis along_y, Axis along_x) {
    return {owner.b, along_y.first_target(owner.y) + entry.y, along_x.first_target(owner.x) + entry.x,
            entry.f};
}

// What an owner receives through the entries first, first + stride, ... of its own patch.
__device__ __forceinline__ float gather_own_patch(View<const float> source, Patches<const float> patches,
                                                  Axis along_y, Axis along_x, Point owner, Index first,
                                                  Index stride) {
    float sum = 0;
    for (Index number = first; number < patches.size.size(); number += stride) {
        const Point entry = patches.size.point(number), from = partner(owner, entry, along_y, along_x);
        if (is_within(from.y, source.shape.y) && is_within(from.x, source.shape.x))
            sum = fmaf(source(from), patches(owner, entry.y, entry.x, entry.f), sum);
    }
    return sum;
}
