#include "base/port.h"

#include <fmt/ranges.h>

#include <cstring>
#include <random>

#include "base/base.h"
#include "base/dtype.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace parapipe {
namespace {

/// Returns advice to append to the message about a wrong shape, if the mistake is a common one.
std::string shape_advice(const Port& port, const Shape& shape) {
  const auto batched = [](Shape sizes) {
    sizes.insert(sizes.begin(), 1);
    return sizes;
  };
  if (port.accepts(batched(shape))) return "; add the batch axis with array[None]";
  if (shape.size() == 3 || shape.size() == 4) {
    const Shape s = shape.size() == 3 ? batched(shape) : shape;
    const char* array = shape.size() == 3 ? "array[None]" : "array";
    if (port.accepts({s[0], s[3], s[1], s[2]})) {
      return fmt::format("; it looks like NHWC, so use {}.transpose(0, 3, 1, 2) for NCHW", array);
    }
    if (port.accepts({s[0], s[2], s[3], s[1]})) {
      return fmt::format("; it looks like NCHW, so use {}.transpose(0, 2, 3, 1) for NHWC", array);
    }
  }
  if (!shape.empty() && port.accepts({shape.begin() + 1, shape.end()})) {
    return "; it has an extra first axis, so pass each array[i] as a frame";
  }
  return port.fixed_by_plan ? "; --shape fixed that size, so tune again for another" : "";
}

void check_input(const Tensor& tensor, const Port& port) {
  if (tensor.type() != port.type) {
    refuse("input '{0}' has type {1}, but the model takes {2}; convert it with astype('{2}')",
           port.name, info(tensor.type()).name, info(port.type).name);
  }
  if (!port.accepts(tensor.shape())) {
    refuse("input '{}' has shape {}, but must be {}{}", port.name, shape_text(tensor.shape()),
           port.axes_text(), shape_advice(port, tensor.shape()));
  }
  if (tensor.size() > 0 && tensor.data() == nullptr) refuse("input '{}' has no data", port.name);
}

/// Chooses typical sizes for the open axes of an input. `symbols` holds the sizes chosen so far, so
/// that axes with the same symbol get the same size in every input.
Shape usual_shape(const Port& port, std::map<std::string, int64_t>& symbols) {
  constexpr int64_t kImageSide = 224;
  constexpr int64_t kSequenceLength = 64;
  if (!port.axes) {
    refuse("input '{0}' has no stated shape; give --shape {0}=... or --input", port.name);
  }
  Shape shape;
  for (const Axis& axis : *port.axes) {
    const bool is_batch = shape.empty();
    const bool is_image = port.axes->size() == 4;
    int64_t usual = is_image ? kImageSide : kSequenceLength;
    if (is_batch) usual = 1;

    if (axis.size >= 0 || axis.symbol.empty()) {
      shape.push_back(axis.size >= 0 ? axis.size : usual);
    } else {
      shape.push_back(symbols.emplace(axis.symbol, usual).first->second);
    }
  }
  return shape;
}

void fill_randomly(const Tensor& tensor, std::mt19937& random) {
  // A small integer tensor is more often a size, a count or a divisor than data.
  constexpr size_t kSmall = 4;
  if (!is_arithmetic(tensor.type())) {
    std::memset(tensor.data(), 0, tensor.byte_size());
    return;
  }

  const bool floating = is_floating(tensor.type());
  const bool ones = tensor.size() <= kSmall && tensor.type() != DType::kBool;
  const unsigned mask = tensor.type() == DType::kUint8 ? 0xFF : 1;
  std::normal_distribution<float> normal;
  for (size_t i = 0; i < tensor.size(); ++i) {
    double value = 1;
    if (floating) {
      value = normal(random);
    } else if (!ones) {
      value = static_cast<double>(random() & mask);
    }
    set_element(tensor, i, value);
  }
}

}  // namespace

bool Port::accepts(const Shape& shape) const {
  return !axes || std::ranges::equal(*axes, shape, [](const Axis& axis, int64_t size) {
    return axis.size < 0 || axis.size == size;
  });
}

Shape Port::sizes() const {
  Shape shape;
  for (const Axis& axis : axes.value_or(std::vector<Axis>{})) {
    shape.push_back(std::max<int64_t>(axis.size, -1));
  }
  return shape;
}

std::string Port::axes_text() const {
  if (!axes) return "any shape";
  std::vector<std::string> sizes;
  for (const Axis& axis : *axes) {
    sizes.push_back(axis.size >= 0 ? std::to_string(axis.size) : "<" + axis.symbol + ">");
  }
  return sizes.empty() ? "scalar" : fmt::format("{}", fmt::join(sizes, "x"));
}

std::vector<TensorInfo> tensor_infos(const std::vector<Port>& ports) {
  std::vector<TensorInfo> all;
  for (const Port& port : ports) {
    TensorInfo& described = all.emplace_back(TensorInfo{port.name, port.type, port.sizes()});
    if (!port.axes) continue;
    for (const Axis& axis : *port.axes) described.axis_names.push_back(axis.symbol);
  }
  return all;
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

void check_frame(const Frame& frame, const std::vector<Port>& required,
                 const std::vector<Port>& optional) {
  for (const auto& [name, tensor] : frame) {
    if (std::ranges::find(required, name, &Port::name) != required.end()) continue;

    const auto port = std::ranges::find(optional, name, &Port::name);
    if (port == optional.end()) {
      refuse("the model has no input '{}'; its inputs are {}{}", valid_utf8(name),
             quoted_list(names_of(required)),
             optional.empty() ? "" : ", and optionally " + quoted_list(names_of(optional)));
    }
    check_input(tensor, *port);
  }

  for (const Port& port : required) {
    const auto found = frame.find(port.name);
    if (found == frame.end()) refuse("input '{}' is missing", port.name);
    check_input(found->second, port);
  }
}

std::vector<std::string> names_fed(const Frame& frame, const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (frame.contains(port.name)) names.push_back(port.name);
  }
  return names;
}

Frame random_frame(const std::vector<Port>& ports, const std::map<std::string, Shape>& shapes,
                   unsigned seed) {
  // A size given for one input holds for the same symbol in the others.
  std::map<std::string, int64_t> symbols;
  std::map<std::string, Shape> given;
  for (const Port& port : ports) {
    const auto found = shapes.find(port.name);
    if (found != shapes.end() && port.accepts(found->second)) given.insert(*found);
    for (int i = 0; port.axes && i < isize(*port.axes); ++i) {
      const Axis& axis = (*port.axes)[i];
      const int64_t size = given.contains(port.name) ? given[port.name][i] : axis.size;
      if (size >= 0) symbols.emplace(axis.symbol, size);
    }
  }

  std::mt19937 random(seed);
  Frame frame;
  for (const Port& port : ports) {
    const Shape shape = given.contains(port.name) ? given[port.name] : usual_shape(port, symbols);
    if (byte_size(port.type, shape) > kLargestFrameBytes) {
      refuse("input '{}' of shape {} is over the limit of {} MiB", port.name, shape_text(shape),
             kLargestFrameBytes >> 20);
    }
    const Tensor tensor(port.type, shape);
    fill_randomly(tensor, random);
    frame[port.name] = tensor;
  }
  return frame;
}

}  // namespace parapipe
