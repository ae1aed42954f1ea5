#include "frames/frame_files.h"

#include <array>
#include <climits>
#include <span>

#include "base/base.h"
#include "base/input_limits.h"
#include "base/npy.h"
#include "base/text.h"
#include "frames/picture_files.h"
#include "frames/resize.h"
#include "onnx/onnx_model.h"

namespace parapipe {
namespace {

namespace fs = std::filesystem;

Path numbered_input(const Path& folder, int index) {
  return folder / fmt::format("input_{}.pb", index);
}

/// Returns whether the path is a folder in the form of ONNX's test data, which has an input_0.pb.
bool is_test_data_set(const Path& path) {
  std::error_code ignored;
  return fs::exists(numbered_input(path, 0), ignored);
}

constexpr auto kArrayExtensions = std::to_array<std::string_view>({".npz", ".npy", ".pb"});
constexpr auto kPictureExtensions = std::to_array<std::string_view>({".jpg", ".jpeg", ".png"});

bool has_extension(const Path& path, std::span<const std::string_view> extensions) {
  std::string extension = path.extension().string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return contains(extensions, extension);
}

}  // namespace

FrameFiles::FrameFiles(const Path& path, const Model& model, Pixels pixels)
    : pixels_(std::move(pixels)),
      inputs_(model.inputs),
      inputs_with_defaults_(model.inputs_with_defaults) {
  std::error_code error;
  // A folder of input_N.pb files is normally one frame. But if the model has a single input, then
  // input_0.pb and input_1.pb must be two frames.
  const bool is_one_frame =
      is_test_data_set(path) && (inputs_.size() > 1 || !fs::exists(numbered_input(path, 1), error));
  is_folder_ = fs::is_directory(path, error) && !is_one_frame;
  if (!is_folder_) {
    paths_ = {path};
    return;
  }

  const bool has_expected_outputs = is_test_data_set(path);
  std::vector<Path> pictures;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const Path& file = entry.path();
    const std::string name = file.filename();
    if (name.starts_with('.') || (has_expected_outputs && name.starts_with("output_"))) continue;
    if (has_extension(file, kArrayExtensions) || is_test_data_set(file)) paths_.push_back(file);
    if (has_extension(file, kPictureExtensions)) pictures.push_back(file);
  }
  if (error) refuse("{}: cannot open: {}", path.string(), error.message());

  // A mistake that concerns all the frames is reported once, and before any work.
  if (!paths_.empty()) {
    require_no_scaling(pixels_);
  } else if (!pictures.empty()) {
    picture_input(tensor_infos(inputs_), pixels_);
    paths_ = std::move(pictures);
  } else {
    refuse("{}: the folder has no .npz, .npy or .pb files, and no JPEG or PNG", path.string());
  }
  std::ranges::sort(paths_, [](auto& a, auto& b) { return natural_less(a.native(), b.native()); });
}

int FrameFiles::count() const { return isize(paths_); }

Frame FrameFiles::read(int index) const {
  const Path& path = paths_[index];
  const std::vector<std::string> names = names_of(inputs_);
  Frame frame;
  const auto add = [&](const Path& file, const std::string& input) {
    const std::string content = read_file(file, kLargestFrameBytes);
    naming_errors(file, [&] {
      if (is_picture_file(content)) {
        frame[input] = from_picture(content);
      } else {
        require_no_scaling(pixels_);
        frame.merge(parse_arrays(content, names, input));
      }
    });
  };
  if (is_test_data_set(path)) {
    for (int i = 0; i < isize(names); ++i) add(numbered_input(path, i), names[i]);
  } else {
    add(path, names.size() == 1 ? names.front() : "");
  }
  naming_errors(path, [&] { check_frame(frame, inputs_, inputs_with_defaults_); });
  return frame;
}

Tensor FrameFiles::from_picture(std::string_view content) const {
  const PictureInput input = picture_input(tensor_infos(inputs_), pixels_);
  Picture picture = decode_picture(content, input.channels());
  const int64_t width = input.width() < 0 ? picture.width : input.width();
  const int64_t height = input.height() < 0 ? picture.height : input.height();
  picture = resized(std::move(picture), width, height);
  return input.to_tensor(picture.bytes.data(), width, height, width * input.channels());
}

Frame parse_arrays(std::string_view content, const std::vector<std::string>& input_names,
                   const std::string& input) {
  if (content.starts_with(kNpzMagic)) return parse_npz(content);
  if (content.starts_with('\x80')) refuse("it is a pickle, which is never loaded; use numpy.savez");

  onnx::TensorProto proto;
  const bool is_npy = content.starts_with(kNpyMagic);
  if (!is_npy && (content.size() > INT_MAX ||
                  !proto.ParseFromArray(content.data(), static_cast<int>(content.size())) ||
                  proto.data_type() == onnx::TensorProto::UNDEFINED)) {
    refuse("it is cut short, or not an .npz, .npy or ONNX tensor (.pb) file, nor a JPEG or PNG");
  }

  if (input.empty()) {
    refuse("it holds one array, but the model's inputs are {}; use an .npz with a key for each",
           quoted_list(input_names));
  }
  if (is_npy) return {{input, parse_npy(content)}};
  return {{contains(input_names, proto.name()) ? proto.name() : input, tensor_from_proto(proto)}};
}

}  // namespace parapipe
