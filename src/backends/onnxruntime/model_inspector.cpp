#include "backends/onnxruntime/model_inspector.h"

#include <unordered_map>

#include "backends/onnxruntime/session.h"
#include "backends/onnxruntime/session_piece.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"

namespace parapipe::ort {
namespace {

/// The model with these tensors as its outputs, and without the nodes that they do not need.
OnnxModel with_outputs(OnnxModel model, const std::vector<std::string>& names) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  std::unordered_map<std::string, onnx::ValueInfoProto> declared;
  for (const auto* ports : {&graph.input(), &graph.output()}) {
    for (const onnx::ValueInfoProto& port : *ports) declared[port.name()] = port;
  }

  graph.clear_output();
  for (const std::string& name : names) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output = declared[name];
    output.set_name(name);
  }
  normalise(model);
  return model;
}

class ModelInspector final : public Inspector {
 public:
  ModelInspector(const Library& library, Model model)
      : library_(library), model_(std::move(model)) {}

  void check() override { load(with_outputs(*model_.onnx, model_.outputs), {.for_speed = false}); }

  FrameFunction load_with_defaults() override {
    return as_function(load(with_outputs(*model_.onnx, model_.outputs), {.defaults = true}));
  }

  TypeProtos infer_types(const std::vector<std::string>& tensors) override {
    OnnxModel model = with_outputs(*model_.onnx, tensors);
    forget_stated_sizes(*model.proto.mutable_graph());
    const auto session = load(model, {.fold_constants = true, .for_speed = false});

    TypeProtos types;
    for (int i = 0; i < isize(tensors); ++i) types[tensors[i]] = session->output_type(i);
    return types;
  }

  std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                          const Frame& frame) override {
    if (tensors.empty()) return {};

    // Once the inputs have the frame's sizes, inference alone gives most of the others.
    OnnxModel sized = with_outputs(*model_.onnx, tensors);
    for (onnx::ValueInfoProto& input : *sized.proto.mutable_graph()->mutable_input()) {
      const std::string name = input.name();
      declare(input, name, {frame.at(name).type(), frame.at(name).shape()});
    }
    std::map<std::string, TensorType> types = load(sized, {.for_speed = false})->output_types();

    find_open_sizes_by_running(frame, types);
    return types;
  }

 private:
  /// Only a run can tell a size that depends on the data. The run returns the tensors' shapes and
  /// not the tensors, so that it need not hold them all in memory.
  void find_open_sizes_by_running(const Frame& frame, std::map<std::string, TensorType>& types) {
    const auto shape_name = [](const std::string& tensor) {
      return "parapipe: shape of " + tensor;
    };

    OnnxModel asking = *model_.onnx;
    std::vector<std::string> outputs;
    for (const auto& [tensor, type] : types) {
      if (!type.shape.empty() && !contains(type.shape, -1)) continue;
      outputs.push_back(shape_name(tensor));
      add_node(*asking.proto.mutable_graph(), "Shape", {tensor}, outputs.back());
    }
    if (outputs.empty()) return;

    const Frame shapes =
        as_function(load(with_outputs(std::move(asking), outputs), {.for_speed = false}))(frame);
    for (auto& [tensor, type] : types) {
      const auto found = shapes.find(shape_name(tensor));
      if (found == shapes.end()) continue;
      const Tensor& sizes = found->second;
      type.shape.assign(sizes.data<int64_t>(), sizes.data<int64_t>() + sizes.size());
    }
  }

  /// Here a refusal is the model's fault, so it becomes an InputError.
  std::shared_ptr<Session> load(const OnnxModel& model, const SessionSettings& settings) const {
    try {
      return std::make_shared<Session>(library_, model, settings);
    } catch (const RunError& error) {
      // Some float16 graphs load only once they are optimised.
      if (!settings.for_speed && !settings.optimise) {
        return load(model, {.optimise = true, .for_speed = false});
      }
      refuse("{}: ONNX Runtime {} cannot load it: {}", model_.name, library_.version, error.what());
    }
  }

  const Library& library_;
  Model model_;
};

}  // namespace

std::unique_ptr<Inspector> make_inspector(const Library& library, Model model) {
  return std::make_unique<ModelInspector>(library, std::move(model));
}

}  // namespace parapipe::ort
