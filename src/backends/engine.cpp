#include "backends/engine.h"

namespace parapipe {

Frame run_whole(Piece& piece, const Model& model, const Frame& frame) {
  std::vector<Value> values(model.inputs.size() + model.outputs.size());
  std::vector<Value*> pointers;
  pointers.reserve(values.size());
  for (Value& value : values) pointers.push_back(&value);
  const size_t inputs = model.inputs.size();
  for (size_t i = 0; i < inputs; ++i) values[i].tensor = frame.at(model.inputs[i].name);
  piece.run(std::span(pointers).first(inputs), std::span(pointers).subspan(inputs));
  Frame outputs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    outputs[model.outputs[i]] = values[inputs + i].tensor;
  }
  return outputs;
}

}  // namespace parapipe
