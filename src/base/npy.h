// NumPy's .npy and .npz formats. The readers take any byte order and Fortran order, refuse pickled
// data, and throw InputError without the file's name.
#pragma once

#include <parapipe/tensor.h>

#include <string>
#include <string_view>

namespace parapipe {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kNpzMagic = "PK";

Tensor parse_npy(std::string_view content);
Frame parse_npz(std::string_view content);

/// A type that NumPy lacks is written as raw bytes.
std::string npy_content(const Tensor& tensor);
std::string npz_content(const Frame& frame);

}  // namespace parapipe
