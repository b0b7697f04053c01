// What one thread has gathered of a reduction. T is double, or long long for the extremes of whole numbers.

template <class T> struct Total {
    typedef T Value;
    T value;
    template <class Target> __device__ __forceinline__ void store(Target &target) const {
        target = Target(value);
    }
};

template <class T> struct Sum : Total<T> {
    __device__ __forceinline__ Sum() { this->value = 0; }
    __device__ __forceinline__ void add(T other) { this->value += other; }
};

// Floats start as NaN, which any number replaces.
__device__ __forceinline__ void start_extreme(double &value, long long) { value = __longlong_as_double(-1); }
__device__ __forceinline__ void start_extreme(long long &value, long long limit) { value = limit; }

template <class T> struct Min : Total<T> {
    __device__ __forceinline__ Min() { start_extreme(this->value, 0x7FFFFFFFFFFFFFFF); }
    __device__ __forceinline__ void add(T other) {
        if (other < this->value || this->value != this->value) this->value = other;
    }
};

template <class T> struct Max : Total<T> {
    __device__ __forceinline__ Max() { start_extreme(this->value, -0x7FFFFFFFFFFFFFFF - 1); }
    __device__ __forceinline__ void add(T other) {
        if (other > this->value || this->value != this->value) this->value = other;
    }
};
