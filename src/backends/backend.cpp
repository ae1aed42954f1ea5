#include "backends/backend.h"

#include "backends/memory_pool.h"

namespace parapipe {

Processor driven_by(const std::string& engine, const std::string& device, Processor base) {
  base.name = engine + ":" + base.name;
  base.engine = {engine, device};
  return base;
}

const Tensor& room_for(Value& output, const TensorType& type) {
  if (!output.is_planned) {
    output = {{type.type, type.shape, memory_pool::block(byte_size(type.type, type.shape))}};
  } else if (output.tensor.type() != type.type || output.tensor.shape() != type.shape) {
    fail("an output is {} {}, and the buffer given for it is not", info(type.type).name,
         shape_text(type.shape));
  }
  return output.tensor;
}

}  // namespace parapipe
