#include "runtime/verify.h"

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <array>
#include <cmath>

#include "runtime/flipping_outputs.h"
#include "stand_in_gpu.h"

namespace parapipe {
namespace {

Model parsed_model(const std::string& graph, int opset = 17) {
  onnx::ModelProto proto;
  const std::string text =
      fmt::format(R"(<ir_version: 8, opset_import: ["" : {}]> {})", opset, graph);
  EXPECT_TRUE(onnx::OnnxParser::Parse(proto, text.c_str()).IsOK());
  return make_model(separate_weights(proto, {}), "parsed");
}

/// A thousand elements, of which the first few are 5 and the others 1.
Tensor labels_with(int changed, DType type = DType::kInt64) {
  const Tensor labels(type, {1000});
  for (int i = 0; i < 1000; ++i) set_element(labels, i, i < changed ? 5 : 1);
  return labels;
}

TEST(Agreement, AFewLabelsMayFlipButNotMany) {
  for (const DType type : {DType::kInt64, DType::kUint8, DType::kFloat32}) {
    const Tensor expected = labels_with(0, type);
    const Difference few = compare_by_agreement(labels_with(2, type), expected);
    EXPECT_EQ(few.problem, "");
    EXPECT_EQ(few.flipped, 0.002);
    EXPECT_EQ(few.relative_error, 0);

    const Tensor many = labels_with(20, type);
    EXPECT_NE(compare_by_agreement(many, expected).problem.find("20 of its 1000 elements differ"),
              std::string::npos);
    EXPECT_EQ(compare_by_agreement(many, expected, 0.05).problem, "");
    EXPECT_NE(compare(labels_with(2, type), expected, 0.05).problem, "");
  }
}

TEST(Agreement, NeitherANanNorAnotherShapeIsAFlip) {
  const Tensor expected = labels_with(0, DType::kFloat32);
  const Tensor with_nan = labels_with(0, DType::kFloat32);
  set_element(with_nan, 3, std::nan(""));
  EXPECT_NE(compare_by_agreement(with_nan, expected, 0.5).problem, "");
  EXPECT_NE(compare_by_agreement(Tensor(DType::kFloat32, {999}), expected, 0.5).problem, "");
}

TEST(Agreement, IsOnlyForWhatIsChosenAmongFloats) {
  const Model model = parsed_model(R"(
      g (float[4, 9] x, int64[9] counts)
          => (float[] scores, float[] best, int64[] size, int64[] doubled, int64[] most,
              int64[] labels, int64[] places, float[] picked, float[] mask, uint8[] bytes)
          <int64[1] two = {2}, float half = {0.5}> {
        scores = Softmax(x)
        size = Shape(scores)
        doubled = Add(counts, counts)
        most = ArgMax(counts)
        labels = ArgMax(scores)
        best, places = TopK(scores, two)
        picked = GatherElements <axis = 1> (x, places)
        is_above = Greater(scores, half)
        mask = Cast <to = 1> (is_above)
        bytes = QuantizeLinear(scores, half)
      })");
  EXPECT_EQ(find_flipping_outputs(model),
            (std::set<std::string>{"labels", "places", "picked", "mask", "bytes"}));
}

TEST(Reference, PassesAPlanWhoseLabelsFlipOnlyAtATie) {
  const auto model_with = [](const char* nudge) {
    return parsed_model(fmt::format(
        "g (float[1000, 2] x) => (float[] scores, int64[] labels) <float[2] nudge = {{0, {}}}> "
        "{{ scores = Add(x, nudge) labels = ArgMax <axis = 1> (scores) }}",
        nudge));
  };
  const Frame frame = random_frame(model_with("0").inputs, {}, 0);
  set_element(frame.at("x"), 1, element(frame.at("x"), 0));

  // The second model stands for a plan that rounds the other way.
  GpuRig rig;
  Compiler exact = rig.compiler_for(model_with("0"));
  Compiler rounded = rig.compiler_for(model_with("0.000001"));
  Pipeline pipeline(rounded, GpuRig::scope_of(rounded.model()),
                    {{stage_for_each({GpuRig::kCore, GpuRig::kCore})}});

  const Verdict verdict = Reference(exact, {frame}, {}).check(pipeline);
  EXPECT_EQ(verdict.problem, "");
  EXPECT_EQ(verdict.flipped, 0.001);
  EXPECT_EQ(Reference(exact, {frame}, 1e-4).check(pipeline).tensor, "labels");
}

/// A convolution that changes nothing, its result rounded to a whole number from 0 to 255, and then
/// the node `last`.
Model quantised_residual(const char* last, int opset = 17) {
  return parsed_model(
      fmt::format("g (float[1, 1, 1, 4] x) => (float[1, 1, 1, 4] y) "
                  "<float[1, 1, 1, 1] w = {{1}}, float one = {{1}}, uint8 zero = {{0}}> {{ "
                  "exact = Conv(x, w) whole = QuantizeLinear(exact, one, zero) "
                  "rounded = DequantizeLinear(whole, one, zero) y = {} }}",
                  last),
      opset);
}

Tensor row_of(const std::array<float, 4>& values) {
  return copy_of(DType::kFloat32, {1, 1, 1, 4}, values.data());
}

TEST(OtherRounding, LeavesAnAddendUnroundedButStillSaturatesIt) {
  GpuRig rig;
  const auto run = [&](const char* last, int opset) {
    Compiler compiler = rig.compiler_for(quantised_residual(last, opset));
    const Frame frame = {{"x", row_of({0.25, 2.75, 500, -3})}};
    return compiler.inspector().load_with_other_rounding()(frame).at("y");
  };
  for (const int opset : {10, 17, 21}) {
    EXPECT_EQ(compare(run("Add(rounded, x)", opset), row_of({0.5, 5.5, 755, -3}), 0).problem, "");
    EXPECT_EQ(compare(run("Add(x, rounded)", opset), row_of({0.5, 5.5, 755, -3}), 0).problem, "");
    EXPECT_EQ(compare(run("Sub(x, rounded)", opset), row_of({0.25, -0.25, 245, -3}), 0).problem,
              "");
  }
}

TEST(Reference, LetsAnotherEngineSkipTheRoundingBeforeASumButNotTheSum) {
  GpuRig rig;
  Compiler compiler = rig.compiler_for(quantised_residual("Add(rounded, x)"));
  const Frame frame = {{"x", row_of({0, 1.375, 2.625, 4})}};

  // The second model stands for what the plan's engine computes.
  const auto check = [&](const char* last, int processor) {
    Compiler other = rig.compiler_for(quantised_residual(last));
    const Lane lane = uncut_lane(other.model().dag, processor);
    Pipeline pipeline(other, GpuRig::scope_of(other.model()), {{lane}});
    return Reference(compiler, {frame}, {}).check(pipeline);
  };
  const Verdict fused = check("Add(exact, x)", GpuRig::kGpu);
  EXPECT_EQ(fused.problem, "");
  EXPECT_EQ(fused.relative_error, 0.375 / 8);
  EXPECT_EQ(check("Max(exact, x)", GpuRig::kGpu).tensor, "y");
  EXPECT_EQ(check("Add(exact, x)", GpuRig::kCore).tensor, "y");
}

}  // namespace
}  // namespace parapipe
