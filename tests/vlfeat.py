"""VLFeat's dense SIFT in its fast mode, through ctypes: an outside oracle and a peer."""

import ctypes
from ctypes.util import find_library

import numpy as np

LIBRARY = find_library("vl")


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = (
        ("sizes_steps_bounds_geometry", ctypes.c_int * 13),
        ("use_flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("frame_count", ctypes.c_int),
        ("descriptor_size", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


def dense_sift(grey, step, bin_size):
    library, (height, width) = ctypes.CDLL(LIBRARY), grey.shape
    library.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)
    handle = library.vl_dsift_new_basic(width, height, step, bin_size)
    handle.contents.use_flat_window = 1
    pixels = np.ascontiguousarray(grey, np.float32)
    library.vl_dsift_process(handle, ctypes.c_void_p(pixels.ctypes.data))
    found = np.ctypeslib.as_array(handle.contents.descriptors, (handle.contents.frame_count, 128))
    found = found.reshape((height - 1 - 3 * bin_size) // step + 1, -1, 128).copy()
    library.vl_dsift_delete(handle)
    return found
