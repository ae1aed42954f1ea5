#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include "onnx/divide.h"
#include "runtime/stream.h"
#include "stand_in_gpu.h"
#include "tables.h"

namespace parapipe {
namespace {

constexpr int kCore = GpuRig::kCore;
constexpr int kGpu = GpuRig::kGpu;

/// Runs one frame, and returns how many copies the device really made.
int copies_in_one_frame(GpuRig& rig, Compiler& compiler, const Lane& lane) {
  Pipeline pipeline(compiler, GpuRig::scope_of(compiler.model()), {{lane}});
  rig.copies = 0;
  outputs_or_throw(pipeline.take(pipeline.submit(random_frame(compiler.model().inputs, {}, 0))));
  return rig.copies;
}

/// The scope of a model whose operators may be split.
PlanScope divisible_scope(Compiler& compiler) {
  PlanScope scope = GpuRig::scope_of(compiler.model());
  scope.divides = find_divisions(compiler.model(), *compiler.fixed_types());
  return scope;
}

TEST(Compiler, ListsExactlyTheCopiesThatTheDeviceMakes) {
  for (const bool keeps_tensors : {false, true}) {
    GpuRig rig({.keeps_tensors = keeps_tensors});
    Compiler compiler = rig.compiler_for(convolution_chain(4, 10'000));
    const Lane lane = stage_for_each({kGpu, kGpu, kGpu, kCore});
    const Program program = compiler.compile(lane, GpuRig::scope_of(compiler.model()).processors);

    EXPECT_EQ(program.conversions.size(), keeps_tensors ? 2 : 6);
    EXPECT_EQ(copies_in_one_frame(rig, compiler, lane), program.conversions.size());
    EXPECT_EQ(GpuRig::problem_of(compiler, lane), "");
  }
}

TEST(Compiler, ATensorThatTheHostReadsTooStillStaysOnTheDevice) {
  // The first operator's result is also an output of the model.
  OnnxModel onnx = *convolution_chain(2, 10'000).onnx;
  onnx.proto.mutable_graph()->add_output()->set_name("conv0/relu");
  GpuRig rig({.keeps_tensors = true});
  Compiler compiler = rig.compiler_for(make_model(onnx, "two outputs"));

  const Lane lane = stage_for_each({kGpu, kGpu});
  EXPECT_EQ(copies_in_one_frame(rig, compiler, lane), 3);  // the input, and each output
  EXPECT_EQ(GpuRig::problem_of(compiler, lane), "");
}

TEST(Compiler, AGpuThatCannotJoinReadsWhatCoresSplit) {
  const Split by_rows{1, 2, {{"top", {0, 4}}, {"bottom", {4, 9}}}};
  const Split by_channels{1, 1, {{"first", {0, 16}}, {"second", {16, 32}}}};
  for (const Split& split : {by_rows, by_channels}) {
    GpuRig rig;
    Compiler compiler = rig.compiler_for(convolution_chain(3, 10'000));
    const PlanScope scope = divisible_scope(compiler);
    const Lane lane{1, {{kGpu, {0}}, {kCore, {3}}, {kCore, {4}}, {kGpu, {2}}}, {split}};

    // Rows are joined by a step on the host. Channels are written straight into one buffer.
    EXPECT_EQ(compiler.compile(lane, scope.processors).steps.size(), split.axis == 2 ? 5 : 4);

    Pipeline pipeline(compiler, scope, {{lane}});
    const Reference reference(compiler, {random_frame(compiler.model().inputs, {}, 0)}, {});
    EXPECT_EQ(reference.check(pipeline).problem, "");
  }
}

TEST(Compiler, PlansBuffersForEveryBackend) {
  GpuRig rig;
  Compiler compiler = rig.compiler_for(convolution_chain(6, 10'000));
  Lane lane;
  for (int op = 0; op < 6; ++op) lane.tasks.push_back({kGpu, {op}});

  const Program program = compiler.compile(lane, GpuRig::scope_of(compiler.model()).processors);
  EXPECT_EQ(program.buffers.placements.size(), 5);
  EXPECT_EQ(program.buffers.block_bytes.size(), 2);
  EXPECT_EQ(GpuRig::problem_of(compiler, lane), "");
}

TEST(Compiler, PartsWriteIntoOneBufferAndBuffersAreUsedAgain) {
  GpuRig rig;
  Compiler compiler = rig.compiler_for(convolution_chain(8, 10'000));
  Lane lane{1, {{0, {0}}, {0, {8}}, {0, {9}}}, {{1, 1, {{"a", {0, 16}}, {"b", {16, 32}}}}}};
  for (int op = 2; op < 8; ++op) lane.tasks.push_back({0, {op}});
  const Program program = compiler.compile(lane, GpuRig::scope_of(compiler.model()).processors);

  std::map<int, Placement> by_task;
  for (const Placement& placed : program.buffers.placements)
    by_task.emplace(placed.source.task, placed);
  EXPECT_EQ(by_task.at(1).block, by_task.at(2).block);
  EXPECT_EQ(by_task.at(2).offset, byte_size(DType::kFloat32, by_task.at(1).type.shape));
  EXPECT_EQ(program.steps[3].ports.inputs.size(), 1);
  EXPECT_EQ(program.buffers.block_bytes.size(), 2);
}

TEST(Compiler, RandomPlansAcrossBackendsGiveTheUncutOutputs) {
  const ScratchFolder folder;
  write_file(folder.path() / "googlenet.onnx", googlenet_file());
  const Model model = load_model(folder.path() / "googlenet.onnx");

  for (const unsigned seed : {1, 2}) {
    GpuRig rig({.keeps_tensors = seed == 2});
    Compiler compiler = rig.compiler_for(model);
    std::mt19937 random(seed);
    Lane lane = random_lane(random, model.dag.size(), {kCore, kGpu});
    for (Task& task : lane.tasks) {
      const auto is_concat = [&](int op) { return model.operators[op].type == "Concat"; };
      if (std::ranges::any_of(task.operators, is_concat)) task.processor = kCore;
    }
    EXPECT_EQ(GpuRig::problem_of(compiler, lane), "") << "seed " << seed;
  }
}

TEST(Compiler, ATeamsTasksShareItsThreadsAmongManyPlansWhenSomeAreQuantised) {
  const std::vector<int> cpus = allowed_cpus();
  if (cpus.size() < 2) GTEST_SKIP() << "needs two cores";

  onnx::ModelProto proto;
  ASSERT_TRUE(onnx::OnnxParser::Parse(proto, R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[1, 64, 4, 32] x) => (uint8[1, 64, 4, 32] y)
    <float scale = {0.1}, uint8 middle = {128}, int8 zero = {0}> {
      a = MatMul(x, matrix)
      b = QuantizeLinear(a, scale, middle)
      c = QLinearConv(b, scale, middle, filters, scale, zero, scale, middle)
      y = QLinearConv(c, scale, middle, filters, scale, zero, scale, middle)
    })")
                  .IsOK());
  const auto add_weight = [&](const char* name, DType type, const Shape& shape) {
    onnx::TensorProto& weight = *proto.mutable_graph()->add_initializer();
    weight.set_name(name);
    weight.set_data_type(static_cast<int>(type));
    weight.mutable_dims()->Add(shape.begin(), shape.end());
    weight.set_raw_data(std::string(byte_size(type, shape), '\1'));
  };
  add_weight("matrix", DType::kFloat32, {32, 32});
  add_weight("filters", DType::kInt8, {64, 64, 1, 1});

  GpuRig rig;
  Compiler compiler = rig.compiler_for(make_model(separate_weights(proto, {}), "a mixed model"));
  compiler.expect_many_plans();
  Lane lane;
  for (const int op : indices(compiler.model().dag.size())) lane.tasks.push_back({0, {op}});
  ASSERT_GT(lane.tasks.size(), 2);

  const auto thread_count = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const auto before = thread_count();
  const Program program = compiler.compile(lane, {cpu_processor({cpus[0], cpus[1]})});
  EXPECT_EQ(thread_count() - before, 1);
}

TEST(Verify, FailsOnAFaultyPieceAndNamesItsTensor) {
  GpuRig rig({.is_faulty = true});
  Compiler compiler = rig.compiler_for(convolution_chain(4, 10'000));
  const Lane lane = stage_for_each({kCore, kGpu, kCore, kCore});
  EXPECT_TRUE(GpuRig::problem_of(compiler, lane).starts_with("tensor 'conv3/relu' differs"));

  const Verdict first = find_first_difference(compiler, GpuRig::scope_of(compiler.model()), lane,
                                              random_frame(compiler.model().inputs, {}, 0), {});
  EXPECT_EQ(first.tensor, "conv1/relu");
  EXPECT_NE(first.problem.find("made by task 1"), std::string::npos) << first.problem;
}

}  // namespace
}  // namespace parapipe
