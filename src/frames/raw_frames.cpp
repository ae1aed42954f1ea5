#include "frames/raw_frames.h"

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {

RawFrames::RawFrames(std::vector<Port> inputs, const std::map<std::string, Shape>& shapes,
                     const std::optional<Pixels>& pixels)
    : inputs_(std::move(inputs)) {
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
  if (!pixels) return;

  std::vector<TensorInfo> sized = tensor_infos(inputs_);
  sized.front().shape = shapes_.front();
  picture_ = picture_input(sized, *pixels);
  if (picture_->channels() != 3) refuse("rgb24 has three colours, and the model takes grey");
}

std::optional<Frame> RawFrames::read(ByteStream& stream) const {
  Frame frame;
  size_t wanted = 0;
  size_t got = 0;
  for (int i = 0; i < isize(inputs_); ++i) {
    const Tensor& tensor = frame[inputs_[i].name] =
        Tensor(picture_ ? DType::kUint8 : inputs_[i].type, shapes_[i]);
    wanted += tensor.byte_size();
    got += stream.read(tensor.data<char>(), tensor.byte_size());
  }

  if (got == 0 || stream.is_stopped()) return std::nullopt;
  if (got < wanted) {
    refuse("it ends {} bytes into a frame of {}; is the size or the format wrong?", got, wanted);
  }
  if (picture_) {
    Tensor& rgb = frame.begin()->second;
    const int64_t width = picture_->width();
    rgb = picture_->to_tensor(rgb.data<uint8_t>(), width, picture_->height(), 3 * width);
  }
  return frame;
}

}  // namespace parapipe
