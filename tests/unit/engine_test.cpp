#include <gtest/gtest.h>

#include "backends/memory_pool.h"
#include "backends/onnxruntime/lowering.h"
#include "backends/onnxruntime/ort_engine.h"
#include "compiler/cut.h"
#include "onnx/builtin.h"
#include "onnx/split.h"
#include "platform/cpus.h"
#include "runtime/verify.h"
#include "tables.h"

namespace parapipe {
namespace {

PlanScope on_one_core(const Model& model) {
  return {model.operator_names(), model.dag, {cpu_processor({allowed_cpus().front()})}};
}

Lane task_for_each_operator(const Model& model) {
  Lane lane{2, {}};
  for (int op = 0; op < model.dag.size(); ++op) lane.tasks.push_back({0, {op}, op});
  return lane;
}

std::vector<Frame> two_frames(const Model& model) {
  return {random_frame(model.inputs, {}, 0), random_frame(model.inputs, {}, 1)};
}

std::vector<OnnxModel> optimised_pieces(const Model& model, const std::vector<Task>& tasks) {
  std::vector<std::string> borders;
  for (const auto& of_task : border_tensors(model, tasks))
    std::ranges::copy(of_task, std::back_inserter(borders));
  return cut(ort::optimise(ort::load_library(""), model, borders), model, tasks).pieces;
}

TEST(OrtEngine, BothWaysOfLoweringGiveTheUncutOutputs) {
  const ScratchFolder folder;
  write_file(folder.path() / "googlenet.onnx", googlenet_file());
  const Model model = load_model(folder.path() / "googlenet.onnx");
  const Reference reference(model, *open_ort_engine(model, {}), two_frames(model), {});
  for (const bool whole_lanes : {true, false}) {
    std::mt19937 random(whole_lanes ? 1 : 2);
    Pipeline pipeline(model, *open_ort_engine(model, {.optimise_whole_lanes = whole_lanes}),
                      on_one_core(model), {{random_lane(random, model.dag.size(), {0})}});
    EXPECT_EQ(reference.check(pipeline).problem, "");
  }
}

TEST(OrtEngine, CuttingAddsNoNodeToTheOptimisedModel) {
  const Model model = convolution_chain(5, 10'000);
  const std::vector<Task> tasks = task_for_each_operator(model).tasks;
  int nodes = 0;
  const std::vector<OnnxModel> pieces = optimised_pieces(model, tasks);
  for (int task = 0; task < isize(tasks); ++task) {
    const onnx::GraphProto& piece = pieces[task].proto.graph();
    ASSERT_GT(piece.node_size(), 0);
    for (const onnx::NodeProto& node : piece.node()) EXPECT_EQ(ort::operator_in(node.name()), task);
    nodes += piece.node_size();
  }
  EXPECT_EQ(nodes, ort::optimise(ort::load_library(""), model, {}).proto.graph().node_size());
}

int count_nodes(const OnnxModel& model, const std::string& type) {
  return static_cast<int>(
      std::ranges::count(model.proto.graph().node(), type, &onnx::NodeProto::op_type));
}

TEST(OrtEngine, NeitherAGateNorAHaloLeavesTheBlockedLayout) {
  Model model = convolution_chain(4, 10'000);
  const int uncut = count_nodes(ort::optimise(ort::load_library(""), model, {}), "ReorderOutput");
  OnnxModel gated = *model.onnx;
  for (onnx::NodeProto& node : *gated.proto.mutable_graph()->mutable_node()) {
    if (node.op_type() == "Relu") node.set_op_type("Softplus");
  }
  model = make_model(gated, "gated");
  model =
      split_model(model, *open_ort_engine(model, {})->fixed_types(),
                  {{1, 2, {{"a", {0, 3}}, {"b", {3, 9}}}}, {2, 2, {{"c", {0, 5}}, {"d", {5, 9}}}}});
  EXPECT_EQ(count_nodes(ort::optimise(ort::load_library(""), model, {}), "ReorderOutput"), uncut);
}

TEST(OrtEngine, PartsWriteIntoOneBufferAndBuffersAreUsedAgain) {
  const Model model = convolution_chain(8, 10'000);
  Lane lane{1, {{0, {0}}, {0, {8}}, {0, {9}}}, {{1, 1, {{"a", {0, 16}}, {"b", {16, 32}}}}}};
  for (int op = 2; op < 8; ++op) lane.tasks.push_back({0, {op}});
  const PreparedLane prepared =
      open_ort_engine(model, {})->prepare(lane, on_one_core(model).processors);
  std::map<int, Placement> by_task;
  for (const Placement& placed : prepared.buffers.placements)
    by_task.emplace(placed.source.task, placed);
  EXPECT_EQ(by_task.at(1).block, by_task.at(2).block);
  EXPECT_EQ(by_task.at(2).offset, byte_size(DType::kFloat32, by_task.at(1).type.shape));
  EXPECT_EQ(prepared.wiring.pieces[3].inputs.size(), 1);
  EXPECT_EQ(prepared.buffers.block_bytes.size(), 2);
}

TEST(OrtEngine, AQuantisedModelKeepsItsIntegerKernelsWhenCut) {
  const Model model = load_model(DATA "/awkward-models/qdq-int8-conv/model.onnx");
  const auto integer_convolutions = [&](const std::vector<Task>& tasks) {
    int count = 0;
    for (const OnnxModel& piece : optimised_pieces(model, tasks)) {
      count += count_nodes(piece, "QLinearConv");
    }
    return count;
  };
  const int uncut = integer_convolutions(uncut_lane(model.dag, 0).tasks);
  EXPECT_GT(uncut, 0);
  EXPECT_EQ(integer_convolutions(task_for_each_operator(model).tasks), uncut);
}

/// Spoils the outputs of one task's piece.
class DamagingEngine final : public Engine {
 public:
  DamagingEngine(const Model& model, int task) : real_(open_ort_engine(model, {})), task_(task) {}

  PreparedLane prepare(const Lane& planned, const std::vector<Processor>& processors) override {
    PreparedLane lane = real_->prepare(planned, processors);
    lane.pieces[task_] = std::make_unique<Damaged>(std::move(lane.pieces[task_]));
    return lane;
  }
  std::shared_ptr<const FixedTypes> fixed_types() override { return real_->fixed_types(); }
  TypeProtos infer_types(const std::vector<std::string>& tensors) override {
    return real_->infer_types(tensors);
  }
  void check() override { real_->check(); }
  std::unique_ptr<Piece> prepare_default() override { return real_->prepare_default(); }
  std::vector<double> time_operators(const Processor&, const Frame&, const Deadline&) override {
    return {};
  }
  std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                          const Frame& frame) override {
    return real_->probe(tensors, frame);
  }

 private:
  struct Damaged final : Piece {
    explicit Damaged(std::unique_ptr<Piece> piece) : real(std::move(piece)) {}
    void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
      real->run(inputs, outputs);
      for (Value* output : outputs) output->tensor.data<float>()[0] += 5;
    }
    void cancel() override { real->cancel(); }
    std::unique_ptr<Piece> real;
  };

  std::unique_ptr<Engine> real_;
  int task_;
};

TEST(Verify, FailsOnADamagedPieceAndNamesItsTensor) {
  const Model model = convolution_chain(4, 10'000);
  const Lane lane = task_for_each_operator(model);
  DamagingEngine engine(model, 1);
  Pipeline pipeline(model, engine, on_one_core(model), {{lane}});
  EXPECT_EQ(Reference(model, engine, two_frames(model), {}).check(pipeline).tensor, "conv3/relu");

  const auto damaging = [](const Model& wider) {
    return std::make_unique<DamagingEngine>(wider, 1);
  };
  const Verdict first =
      find_first_difference(model, damaging, on_one_core(model), lane, two_frames(model)[0], {});
  EXPECT_EQ(first.tensor, "conv1/relu");
  EXPECT_NE(first.problem.find("made by task 1"), std::string::npos) << first.problem;
}

TEST(MemoryPool, LiveBlocksNeverOverlap) {
  std::mt19937 random(0);
  std::map<char*, size_t> live;
  for (int step = 0; step < 5000; ++step) {
    if (live.size() > 50) {
      memory_pool::release(live.extract(std::next(live.begin(), below(random, 50))).key());
    }
    const size_t size = below(random, 1 << below(random, 24));
    auto* block = static_cast<char*>(memory_pool::allocate(size));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
    const auto [at, is_new] = live.emplace(block, size);
    ASSERT_TRUE(is_new);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second <= block);
    ASSERT_TRUE(std::next(at) == live.end() || block + size <= std::next(at)->first);
  }
  for (const auto& [block, size] : live) memory_pool::release(block);
}

TEST(MemoryPool, SharesOnlyWeightsThatAreEqualThroughout) {
  const Tensor weight(DType::kFloat32, {10'000});
  std::fill_n(weight.data<float>(), weight.size(), 1.0F);
  const Tensor first = memory_pool::share(weight);
  EXPECT_EQ(memory_pool::share(weight).data(), first.data());
  weight.data<float>()[0] = 2;
  EXPECT_EQ(memory_pool::share(weight).data<float>()[0], 2);
}

}  // namespace
}  // namespace parapipe
