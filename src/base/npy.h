// Reading and writing NumPy's files: .npy holds one array, and .npz is a zip archive of named
// arrays. The readers accept either byte order and Fortran order, and refuse pickled data. They
// throw InputError without the file's name, which the caller adds.
#pragma once

#include <parapipe/tensor.h>

#include <functional>
#include <string>
#include <string_view>

namespace parapipe {

/// The bytes with which each kind of file starts.
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kNpzMagic = "PK";

Tensor parse_npy(std::string_view content);
Frame parse_npz(std::string_view content);

/// For reading arrays from a stream. `start(count)` gives the first bytes of one, and the result is
/// how many bytes it has in all.
size_t npy_size(const std::function<std::string_view(size_t count)>& start);

/// These return the content of a file. An element type that NumPy lacks is written as raw bytes.
std::string npy_content(const Tensor& tensor);
std::string npz_content(const Frame& frame);

}  // namespace parapipe
