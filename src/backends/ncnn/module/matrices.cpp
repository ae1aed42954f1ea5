#include "backends/ncnn/module/matrices.h"

#include <ncnn/cpu.h>

#include <cstring>

#include "backends/ncnn/module/loops.h"

namespace parapipe::ncnn_module {
namespace {

constexpr int kHalfBytes = 2;

Sizes sizes_of(const ncnn::Mat& matrix) {
  const int64_t block = matrix.elempack;
  if (matrix.dims == 1) return {matrix.w * block};
  if (matrix.dims == 2) return {matrix.h * block, matrix.w};
  if (matrix.dims == 3) return {matrix.c * block, matrix.h, matrix.w};
  return {matrix.c * block, matrix.d, matrix.h, matrix.w};
}

size_t elements_in_channel(const ncnn::Mat& matrix) {
  return static_cast<size_t>(matrix.w) * matrix.h * matrix.d;
}

void copy_channels(const ncnn::Mat& from, const ncnn::Mat& to) {
  const size_t bytes = elements_in_channel(from) * from.elemsize;
  share_iterations(from.c, [&](int channel) {
    std::memcpy(static_cast<char*>(to.data) + channel * to.cstep * to.elemsize,
                static_cast<char*>(from.data) + channel * from.cstep * from.elemsize, bytes);
  });
}

}  // namespace

int largest_block() {
#if NCNN_AVX512
  if (ncnn::cpu_support_x86_avx512() != 0) return 16;
#endif
#if NCNN_AVX
  if (ncnn::cpu_support_x86_avx() != 0) return 8;
#endif
  return kSmallestBlock;
}

Packing packing_of(const ncnn::Mat& matrix) {
  return {static_cast<int>(matrix.elemsize) / matrix.elempack, matrix.elempack};
}

bool has_usual_spacing(const ncnn::Mat& matrix) {
  const Packing packing = packing_of(matrix);
  return matrix.dims < 3 ||
         matrix.cstep ==
             matrix_at(nullptr, sizes_of(matrix), packing.element_bytes, packing.block).cstep;
}

Matrices::Matrices(Precision precision, int threads, layers::Host& host)
    : precision_(precision),
      allocator_(host),
      options_(options_for(precision)),
      exact_options_(options_for(Precision::kExact)) {
  for (ncnn::Option* options : {&options_, &exact_options_}) {
    options->num_threads = threads;
    options->blob_allocator = options->workspace_allocator = &allocator_;
  }
}

std::string Matrices::description() const {
  return std::string(name_of(precision_)) + " on " + std::to_string(options_.num_threads);
}

bool Matrices::takes_half(const ncnn::Layer& kernel) const {
  return (precision_ == Precision::kFp16 && kernel.support_fp16_storage) ||
         (precision_ == Precision::kBf16 && kernel.support_bf16_storage);
}

// Only Arm computes in fp16, and one of its vectors holds twice as many of those.
Packing Matrices::packing_with(int element_bytes, int64_t first_size) const {
  const bool is_fp16 = element_bytes == kHalfBytes && precision_ == Precision::kFp16;
  for (int block = largest_block() * (is_fp16 ? 2 : 1); block >= kSmallestBlock; block /= 2) {
    if (first_size % block == 0) return {element_bytes, block};
  }
  return {element_bytes, 1};
}

Packing Matrices::usual_packing(int64_t first_size) const {
  return packing_with(precision_ == Precision::kExact ? sizeof(float) : kHalfBytes, first_size);
}

Packing Matrices::packing_for(const ncnn::Layer& kernel, const ncnn::Mat& matrix) const {
  const int first_size = (matrix.dims == 1 ? matrix.w : matrix.dims == 2 ? matrix.h : matrix.c);
  return packing_with(takes_half(kernel) ? kHalfBytes : sizeof(float),
                      kernel.support_packing ? first_size * matrix.elempack : 1);
}

ncnn::Mat Matrices::make(const Sizes& sizes, Packing packing) const {
  ncnn::Mat made;
  made.create_like(matrix_at(nullptr, sizes, packing.element_bytes, packing.block), &allocator_);
  if (made.empty()) throw std::bad_alloc();
  return made;
}

ncnn::Mat Matrices::view(void* data, const Sizes& sizes, Packing packing) const {
  ncnn::Mat matrix = matrix_at(data, sizes, packing.element_bytes, packing.block, &allocator_);
  matrix.cstep = elements_in_channel(matrix);
  return matrix;
}

void Matrices::cast(const ncnn::Mat& from, ncnn::Mat& to) const {
  const bool narrows = packing_of(from).element_bytes == sizeof(float);
  if (precision_ == Precision::kFp16) {
    (narrows ? ncnn::cast_float32_to_float16 : ncnn::cast_float16_to_float32)(from, to, options_);
  } else {
    (narrows ? ncnn::cast_float32_to_bfloat16 : ncnn::cast_bfloat16_to_float32)(from, to, options_);
  }
}

// The blocks change while the elements are narrow, since some blocks exist only for those. The last
// conversion is offered the target for its result.
void Matrices::copy(const ncnn::Mat& from, const ncnn::Mat& to) const {
  const Packing wanted = packing_of(to);
  ncnn::Mat current = from;
  while (packing_of(current) != wanted) {
    const Packing packing = packing_of(current);
    const bool casts_now =
        packing.block == wanted.block || packing.element_bytes > wanted.element_bytes;
    const bool is_last =
        packing.block == wanted.block || packing.element_bytes == wanted.element_bytes;
    ncnn::Mat next = is_last ? to : ncnn::Mat();
    if (casts_now) {
      cast(current, next);
    } else {
      ncnn::convert_packing(current, next, wanted.block, options_);
    }
    if (next.empty()) throw std::bad_alloc();
    if (packing_of(next) == packing) throw std::logic_error("ncnn cannot convert a matrix");
    current = next;
  }
  if (current.data != to.data) copy_channels(current, to);
}

ncnn::Mat Matrices::repacked(const ncnn::Mat& matrix, Packing packing) const {
  const ncnn::Mat made = make(sizes_of(matrix), packing);
  copy(matrix, made);
  return made;
}

ncnn::Mat range_of(const ncnn::Mat& image, int axis, int64_t start, int64_t length) {
  Sizes sizes = sizes_of(image);
  sizes[axis] = length;
  const size_t skipped = axis == 0 ? start / image.elempack * image.cstep : start * image.w;
  ncnn::Mat range = matrix_at(static_cast<char*>(image.data) + skipped * image.elemsize, sizes,
                              packing_of(image).element_bytes, image.elempack, image.allocator);
  range.cstep = image.cstep;
  return range;
}

}  // namespace parapipe::ncnn_module
