// Every processor but ONNX Runtime's CPU is driven through a backend, which sees one portable piece
// at a time. docs/engines.md shows how to add one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/engine.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// Thread safe. A backend that cannot start throws InputError, saying why, from its opener.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string version() const = 0;

  /// The processors that it adds where there is no SoC file. `cpus` are the cores and teams found.
  virtual std::vector<Processor> offer(const std::vector<Processor>& cpus) = 0;

  /// The piece's ports are the graph's inputs and outputs, which all have types. An output marked
  /// in `stays` is read only on this processor, so it need not come to the host. Throws RunError
  /// unless the processor itself runs every node. Piece::run returns once the device has finished.
  virtual std::unique_ptr<Piece> compile(const OnnxModel& piece, const Processor& processor,
                                         const std::vector<bool>& stays) = 0;
};

/// `base` under another engine, with a name like "openvino:cpu0-3".
Processor driven_by(const std::string& engine, const std::string& device, Processor base);

/// Host memory for a piece's result: that which the output already has, or else new memory.
const Tensor& room_for(Value& output, const TensorType& type);

}  // namespace parapipe
