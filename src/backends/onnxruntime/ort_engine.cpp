#include "backends/onnxruntime/ort_engine.h"

#include <optional>

#include "backends/onnxruntime/lane.h"
#include "backends/onnxruntime/lowering.h"
#include "backends/onnxruntime/profiler.h"
#include "backends/onnxruntime/provider.h"
#include "backends/onnxruntime/session.h"
#include "base/dtype.h"
#include "compiler/cut.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"
#include "onnx/split.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

using ort::Session;

class OrtEngine final : public Engine {
 public:
  OrtEngine(Model model, const OrtOptions& options)
      : model_(std::move(model)),
        library_(ort::load_library(options.library)),
        optimise_whole_lanes_(options.optimise_whole_lanes) {}

  void check() override { open_uncut(with_outputs(model_.outputs), {.for_speed = false}); }

  PreparedLane prepare(const Lane& lane, const std::vector<Processor>& processors) override {
    const Model model =
        lane.splits.empty() ? model_ : split_model(model_, *fixed_types(), lane.splits);
    if (const OnnxModel* graph = optimised_for(model, lane)) {
      try {
        return ort::open_lane(library_, *graph, /*is_optimised=*/true, model, lane, processors);
      } catch (const RunError&) {
        optimise_whole_lanes_ = false;
      }
    }
    check();
    return ort::open_lane(library_, ort::ready_to_cut(model), /*is_optimised=*/false, model, lane,
                          processors);
  }

  std::unique_ptr<Piece> prepare_default() override {
    return open_uncut(with_outputs(model_.outputs), {.defaults = true});
  }

  std::vector<double> time_operators(const Processor& processor, const Frame& frame,
                                     const Deadline& deadline) override {
    constexpr int kMostRuns = 60;
    constexpr int kMostEvents = 200'000;
    const OnnxModel* whole = optimised_for(model_, uncut_lane(model_.dag, 0));
    OnnxModel graph = whole != nullptr ? *whole : ort::ready_to_cut(model_);
    set_outputs(graph, model_.outputs);
    const ScratchFolder scratch;
    const auto session = open_uncut(graph, {.optimise = whole == nullptr,
                                            .cpus = cpus_of(processor),
                                            .parts = chunks_of(processor),
                                            .profile_prefix = scratch.path() / "profile"});
    const int most_runs = std::min(kMostRuns, kMostEvents / (1 + graph.proto.graph().node_size()));
    for (int run = 0; run < 2 || (run < most_runs && !deadline.passed()); ++run) {
      throw_if_interrupted();
      run_whole(*session, model_, frame);
    }
    return ort::read_operator_times(session->end_profile(), isize(model_.operators));
  }

  std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                          const Frame& frame) override {
    std::map<std::string, TensorType> found;
    if (tensors.empty()) return found;
    found = open_uncut(with_outputs(tensors, &frame), {.for_speed = false})->output_types();
    std::vector<std::string> unsized;
    for (const auto& [name, type] : found) {
      if (type.shape.empty() || contains(type.shape, -1)) unsized.push_back(name);
    }
    if (unsized.empty()) return found;

    // Only a run can tell the rest. Asking for their shapes keeps none of them in memory.
    OnnxModel asking = *model_.onnx;
    Model ports = model_;
    ports.outputs.clear();
    for (const std::string& tensor : unsized) {
      add_node(*asking.proto.mutable_graph(), "Shape", {tensor},
               ports.outputs.emplace_back("parapipe: shape of " + tensor));
    }
    set_outputs(asking, ports.outputs);
    const Frame shapes = run_whole(*open_uncut(asking, {.for_speed = false}), ports, frame);
    for (int i = 0; i < isize(unsized); ++i) {
      const Tensor& shape = shapes.at(ports.outputs[i]);
      found[unsized[i]].shape.assign(shape.data<int64_t>(), shape.data<int64_t>() + shape.size());
    }
    return found;
  }

  TypeProtos infer_types(const std::vector<std::string>& tensors) override {
    OnnxModel model = with_outputs(tensors);
    forget_stated_sizes(*model.proto.mutable_graph());
    const auto session = open_uncut(model, {.fold_constants = true, .for_speed = false});
    TypeProtos types;
    for (int i = 0; i < isize(tensors); ++i) types[tensors[i]] = session->output_type(i);
    return types;
  }

  std::shared_ptr<const FixedTypes> fixed_types() override {
    // ONNX Runtime's time grows faster than the number of outputs.
    constexpr int kMostNodes = 10'000;
    if (model_.fixed_types) return model_.fixed_types;
    std::vector<std::string> tensors;
    for (const onnx::NodeProto& node : model_.onnx->proto.graph().node()) {
      std::ranges::copy(node.output(), std::back_inserter(tensors));
    }
    std::erase(tensors, "");
    FixedTypes types;
    if (!tensors.empty() && model_.onnx->proto.graph().node_size() <= kMostNodes) {
      try {
        for (const auto& [tensor, type] : infer_types(tensors)) {
          if (auto numeric = tensor_type_of(type)) types[tensor] = std::move(*numeric);
        }
      } catch (const InputError&) {
        types.clear();  // nothing is known, so nothing will be split
      }
    }
    return model_.fixed_types = std::make_shared<const FixedTypes>(std::move(types));
  }

 private:
  static void set_outputs(OnnxModel& model, const std::vector<std::string>& names) {
    onnx::GraphProto& graph = *model.proto.mutable_graph();
    std::unordered_map<std::string, onnx::ValueInfoProto> declared;
    for (const auto* list : {&graph.input(), &graph.output()}) {
      for (const auto& value : *list) declared[value.name()] = value;
    }
    graph.clear_output();
    for (const std::string& name : names) (*graph.add_output() = declared[name]).set_name(name);
    normalise(model);
  }

  /// The model with other outputs, and with the sizes of a frame's inputs if one is given.
  OnnxModel with_outputs(const std::vector<std::string>& names,
                         const Frame* frame = nullptr) const {
    OnnxModel model = *model_.onnx;
    set_outputs(model, names);
    if (frame == nullptr) return model;
    for (auto& input : *model.proto.mutable_graph()->mutable_input()) {
      auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
      shape.Clear();
      for (const int64_t size : frame->at(input.name()).shape())
        shape.add_dim()->set_dim_value(size);
    }
    return model;
  }

  /// For a whole model, where a refusal is the model's fault.
  std::unique_ptr<Session> open_uncut(const OnnxModel& model,
                                      const ort::SessionSettings& settings) const {
    try {
      return std::make_unique<Session>(library_, model, settings);
    } catch (const RunError& error) {
      // Some float16 graphs load only once they are optimised.
      if (!settings.for_speed && !settings.optimise)
        return open_uncut(model, {.optimise = true, .for_speed = false});
      refuse("{}: ONNX Runtime {} cannot load it: {}", model_.name, library_.version, error.what());
    }
  }

  /// Null if the model cannot be optimised whole. The last result is kept, for replicas.
  const OnnxModel* optimised_for(const Model& model, const Lane& lane) {
    if (!optimise_whole_lanes_) return nullptr;
    std::vector<std::string> borders;
    for (const auto& of_task : border_tensors(model, lane.tasks)) {
      borders.insert(borders.end(), of_task.begin(), of_task.end());
    }
    std::ranges::sort(borders);
    if (!optimised_ || borders != optimised_borders_ || lane.splits != optimised_splits_) {
      optimised_.reset();
      try {
        optimised_ = ort::optimise(library_, model, borders);
      } catch (const RunError&) {
        optimise_whole_lanes_ = false;
        return nullptr;
      }
      optimised_borders_ = std::move(borders);
      optimised_splits_ = lane.splits;
    }
    return &*optimised_;
  }

  Model model_;
  const ort::Library& library_;
  bool optimise_whole_lanes_;
  std::optional<OnnxModel> optimised_;
  std::vector<std::string> optimised_borders_;
  std::vector<Split> optimised_splits_;
};

}  // namespace

std::unique_ptr<Engine> open_ort_engine(Model model, const OrtOptions& options) {
  return std::make_unique<OrtEngine>(std::move(model), options);
}

OrtDescription describe_ort(const std::string& library) {
  const ort::Library& loaded = ort::load_library(library);
  return {loaded.version, loaded.path, ort::built_in_providers(loaded)};
}

}  // namespace parapipe
