#include "backends/piece.h"

#include "base/base.h"

namespace parapipe {

const Tensor& room_for(Value& output, const TensorType& type, MemoryPool& pool) {
  if (!output.is_planned) {
    output = {{type.type, type.shape, pool.block(byte_size(type.type, type.shape))}};
  } else if (output.tensor.type() != type.type || output.tensor.shape() != type.shape) {
    fail("an output is {} {}, and the buffer given for it is not", info(type.type).name,
         shape_text(type.shape));
  }
  return output.tensor;
}

Frame run_alone(Piece& piece, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs, const Frame& frame) {
  std::vector<Value> values(inputs.size() + outputs.size());
  std::vector<Value*> ports;
  ports.reserve(values.size());
  for (Value& value : values) ports.push_back(&value);
  for (size_t i = 0; i < inputs.size(); ++i) values[i].tensor = frame.at(inputs[i]);

  piece.run(std::span(ports).first(inputs.size()), std::span(ports).subspan(inputs.size()));

  Frame results;
  for (size_t i = 0; i < outputs.size(); ++i)
    results[outputs[i]] = values[inputs.size() + i].tensor;
  return results;
}

}  // namespace parapipe
