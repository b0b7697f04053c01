"""Arrays of other libraries, which give their values through DLPack alone."""


class HostArray:
    def __init__(self, values):
        self._values, self.shape = values, values.shape

    def __getitem__(self, index):
        return type(self)(self._values[index])

    def __array__(self, *arguments, **options):
        raise TypeError("no implicit conversion")

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)


class DeviceArray(HostArray):
    """Like CuPy's: it copies to the host only if asked to."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        if options.get("dl_device") != (1, 0):
            raise BufferError("the values are on a GPU")
        return super().__dlpack__(**options)
