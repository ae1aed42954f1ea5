#include "base/raw_frames.h"

#include <cmath>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {
namespace {

constexpr int kColours = 3;

void check_pixels(const Pixels& pixels, const std::vector<Port>& inputs,
                  const std::vector<Shape>& shapes) {
  const Shape shape = shapes.size() == 1 ? shapes.front() : Shape{};
  const bool is_one_picture =
      shape.size() == 4 && shape[0] == 1 && (shape[1] == kColours || shape[3] == kColours);
  if (!is_one_picture || (!is_floating(inputs[0].type) && inputs[0].type != DType::kUint8)) {
    refuse(
        "rgb24 needs a model whose one input is a picture of floats or uint8, 1x3xHxW or 1xHxWx3");
  }
  if (inputs[0].type == DType::kUint8 && !pixels.is_unscaled()) {
    refuse("--mean and --std cannot apply, because input '{}' takes uint8 pixels as they are",
           inputs[0].name);
  }
  for (const auto* list : {&pixels.mean, &pixels.deviation}) {
    if (list->size() > 1 && list->size() != kColours) {
      refuse("--mean and --std take one number, or three");
    }
    if (!std::ranges::all_of(*list, [](float value) { return std::isfinite(value); })) {
      refuse("--mean and --std take finite numbers");
    }
  }
  if (contains(pixels.deviation, 0.0F)) refuse("--std cannot be 0");
}

}  // namespace

RawFrames::RawFrames(std::vector<Port> inputs, const std::map<std::string, Shape>& shapes,
                     std::optional<Pixels> pixels)
    : inputs_(std::move(inputs)), pixels_(std::move(pixels)) {
  size_t bytes = 0;
  for (const Port& port : inputs_) {
    if (!shapes.contains(port.name) && (!port.axes || contains(port.sizes(), -1))) {
      refuse("raw frames need a size for input '{}', which is {}; tune with --shape", port.name,
             port.axes_text());
    }
    shapes_.push_back(shapes.contains(port.name) ? shapes.at(port.name) : port.sizes());
    bytes += byte_size(port.type, shapes_.back());
  }
  if (bytes == 0) refuse("the model's frames have no bytes to read");
  if (pixels_) check_pixels(*pixels_, inputs_, shapes_);

  if (pixels_ && pixels_->mean.empty()) pixels_->mean = {0};
  if (pixels_ && pixels_->deviation.empty()) pixels_->deviation = {1};
}

std::optional<Frame> RawFrames::read(ByteStream& stream) const {
  Frame frame;
  size_t wanted = 0;
  size_t got = 0;
  for (int i = 0; i < isize(inputs_); ++i) {
    const Tensor& tensor = frame[inputs_[i].name] =
        Tensor(pixels_ ? DType::kUint8 : inputs_[i].type, shapes_[i]);
    wanted += tensor.byte_size();
    got += stream.read(tensor.data<char>(), tensor.byte_size());
  }

  if (got == 0 || stream.is_stopped()) return std::nullopt;
  if (got < wanted) {
    refuse("it ends {} bytes into a frame of {}; is the size or the format wrong?", got, wanted);
  }
  if (pixels_) frame.begin()->second = from_pixels(frame.begin()->second);
  return frame;
}

Tensor RawFrames::from_pixels(const Tensor& rgb) const {
  const Tensor picture(inputs_[0].type, shapes_[0]);
  const size_t area = picture.size() / kColours;
  const bool is_planar = shapes_[0][1] == kColours;
  for (size_t colour = 0; colour < kColours; ++colour) {
    const float mean = pixels_->mean[colour % pixels_->mean.size()];
    const float deviation = pixels_->deviation[colour % pixels_->deviation.size()];
    for (size_t pixel = 0; pixel < area; ++pixel) {
      const uint8_t byte = rgb.data<uint8_t>()[pixel * kColours + colour];
      const size_t at = is_planar ? colour * area + pixel : pixel * kColours + colour;
      const float value = (static_cast<float>(byte) / 255 - mean) / deviation;
      if (picture.type() == DType::kFloat32) {
        picture.data<float>()[at] = value;
      } else {
        set_element(picture, at,
                    picture.type() == DType::kUint8 ? static_cast<float>(byte) : value);
      }
    }
  }
  return picture;
}

}  // namespace parapipe
