#include "backends/mixed.h"

#include <set>

#include "base/text.h"
#include "compiler/cut.h"
#include "compiler/portion.h"
#include "onnx/nodes.h"
#include "onnx/split.h"

namespace parapipe {
namespace {

/// Points what each side takes for an input of the frame at the other side's piece that makes it.
class Stitcher {
 public:
  void add(const std::vector<Source>& outputs) {
    for (const Source& source : outputs) {
      if (source.task != kNone) makers_[source.tensor] = source.task;
    }
  }

  void stitch(const Model& model, Wiring& wiring) const {
    wiring.outputs.clear();
    for (const std::string& tensor : model.outputs)
      mend(wiring.outputs.emplace_back(kNone, tensor));
    for (PiecePorts& piece : wiring.pieces) {
      for (Source& input : piece.inputs) mend(input);
    }
  }

 private:
  void mend(Source& source) const {
    const auto maker = makers_.find(source.tensor);
    if (source.task == kNone && maker != makers_.end()) source.task = maker->second;
  }

  std::map<std::string, int> makers_;
};

class MixedEngine final : public Engine {
 public:
  MixedEngine(Model model, EngineFactory open_cpu, BackendFinder find_backend)
      : model_(std::move(model)),
        open_cpu_(std::move(open_cpu)),
        find_backend_(std::move(find_backend)),
        cpu_(open_cpu_(model_)) {}

  PreparedLane prepare(const Lane& lane, const std::vector<Processor>& processors) override {
    const auto is_plain = [&](const Task& task) {
      return processors[task.processor].engine.is_plain();
    };
    if (std::ranges::all_of(lane.tasks, is_plain)) return cpu_->prepare(lane, processors);
    const bool splits = !lane.splits.empty();
    const Model model = splits ? split_model(model_, *fixed_types(), lane.splits) : model_;
    const TypeProtos types = splits ? border_types(model, *open_cpu_(model)) : own_types();
    const auto side = [&](bool plain) {
      std::vector<bool> kept(model.operators.size(), false);
      for (const Task& task : lane.tasks) {
        for (const int op : task.operators) kept[op] = is_plain(task) == plain;
      }
      return portion_of(model, kept, is_plain(lane.tasks.back()) == plain, types);
    };

    PreparedLane prepared;
    if (const Model plain = side(true); !plain.outputs.empty()) {
      prepared = open_cpu_(plain)->prepare({lane.frames_in_flight, lane.tasks}, processors);
    }
    prepared.pieces.resize(lane.tasks.size());
    prepared.wiring.pieces.resize(lane.tasks.size());
    const Model others = side(false);
    Cut parts = cut(*others.onnx, others, lane.tasks, /*shares_nodes=*/false);
    for (int task = 0; task < isize(lane.tasks) && !others.outputs.empty(); ++task) {
      if (!is_plain(lane.tasks[task])) prepared.wiring.pieces[task] = parts.wiring.pieces[task];
    }
    Stitcher stitcher;
    stitcher.add(prepared.wiring.outputs);
    stitcher.add(parts.wiring.outputs);
    stitcher.stitch(model, prepared.wiring);

    const std::set<Source> leaving = leaving_their_processor(prepared.wiring, lane);
    for (int task = 0; task < isize(lane.tasks); ++task) {
      const PiecePorts& ports = prepared.wiring.pieces[task];
      if (is_plain(lane.tasks[task]) || ports.outputs.empty()) continue;
      std::vector<bool> stays;
      stays.reserve(ports.outputs.size());
      for (const std::string& tensor : ports.outputs)
        stays.push_back(!leaving.contains({task, tensor}));
      const Processor& processor = processors[lane.tasks[task].processor];
      try {
        prepared.pieces[task] = compile(std::move(parts.pieces[task]), types, processor, stays);
      } catch (const RunError& error) {
        refuse("processor '{}' cannot run task {}, which starts with '{}': {}", processor.name,
               task, model.operators[lane.tasks[task].operators.front()].name, error.what());
      }
    }
    return prepared;
  }

  std::string why_not(const std::vector<int>& operators, const Processor& processor) override {
    if (processor.engine.is_plain()) return "";
    std::vector<bool> kept(model_.operators.size(), false);
    for (const int op : operators) kept[op] = true;
    try {
      const Model alone = portion_of(model_, kept, false, own_types());
      if (alone.outputs.empty()) return "it computes nothing";
      Cut parts = cut(*alone.onnx, alone, uncut_lane(alone.dag, 0).tasks);
      const std::vector<bool> stays(parts.wiring.pieces[0].outputs.size(), false);
      compile(std::move(parts.pieces[0]), own_types(), processor, stays);
    } catch (const RunError& error) {
      return error.what();
    }
    return "";
  }

  void check() override { cpu_->check(); }
  std::unique_ptr<Piece> prepare_default() override { return cpu_->prepare_default(); }
  std::vector<double> time_operators(const Processor& processor, const Frame& frame,
                                     const Deadline& deadline) override {
    return cpu_->time_operators(processor, frame, deadline);
  }
  std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                          const Frame& frame) override {
    return cpu_->probe(tensors, frame);
  }
  TypeProtos infer_types(const std::vector<std::string>& tensors) override {
    return cpu_->infer_types(tensors);
  }
  std::shared_ptr<const FixedTypes> fixed_types() override { return cpu_->fixed_types(); }

 private:
  const TypeProtos& own_types() {
    if (!types_) types_ = border_types(model_, *cpu_);
    return *types_;
  }

  static std::set<Source> leaving_their_processor(const Wiring& wiring, const Lane& lane) {
    std::set<Source> leaving(wiring.outputs.begin(), wiring.outputs.end());
    for (int task = 0; task < isize(lane.tasks); ++task) {
      for (const Source& input : wiring.pieces[task].inputs) {
        if (input.task != kNone && lane.tasks[input.task].processor != lane.tasks[task].processor) {
          leaving.insert(input);
        }
      }
    }
    return leaving;
  }

  std::unique_ptr<Piece> compile(OnnxModel piece, const TypeProtos& types,
                                 const Processor& processor, const std::vector<bool>& stays) {
    throw_if_interrupted();
    declare_ports(piece, types);
    const onnx::GraphProto& graph = piece.proto.graph();
    for (const auto* ports : {&graph.input(), &graph.output()}) {
      for (const onnx::ValueInfoProto& port : *ports) {
        if (!tensor_type_of(port.type())) fail("'{}' is not a tensor of numbers", port.name());
      }
    }
    return find_backend_(processor).compile(piece, processor, stays);
  }

  Model model_;
  EngineFactory open_cpu_;
  BackendFinder find_backend_;
  std::unique_ptr<Engine> cpu_;
  std::optional<TypeProtos> types_;
};

}  // namespace

std::unique_ptr<Engine> open_mixed_engine(const Model& model, EngineFactory open_cpu,
                                          BackendFinder find_backend) {
  return std::make_unique<MixedEngine>(model, std::move(open_cpu), std::move(find_backend));
}

TypeProtos border_types(const Model& model, Engine& engine) {
  std::set<std::string> tensors(model.outputs.begin(), model.outputs.end());
  for (const TensorEdge& edge : model.edges) tensors.insert(edge.tensor);
  TypeProtos types = engine.infer_types({tensors.begin(), tensors.end()});
  for (const std::string& tensor : tensors_of_unsure_size(model.onnx->proto.graph())) {
    if (const auto found = types.find(tensor); found != types.end()) forget_shape(found->second);
  }
  return types;
}

}  // namespace parapipe
