// A backend for tests that behaves like a GPU, and computes with the reference backend's kernels.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "backends/registry.h"
#include "compiler/compiler.h"
#include "onnx/builtin.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"
#include "runtime/context.h"
#include "runtime/verify.h"

namespace parapipe {

struct GpuHabits {
  /// Whether tensors may stay on the device between its tasks.
  bool keeps_tensors = false;

  /// How long it sleeps in each task, and in each copy to or from the device.
  double task_ms = 0;
  double copy_ms_per_mb = 0;

  /// Whether it spoils the first element of each output.
  bool is_faulty = false;

  /// If there are any, it takes only nodes of these types.
  std::vector<std::string> only_types;

  /// Whether it takes only pieces whose inputs are 8-bit integers.
  bool only_integers = false;

  /// It refuses a piece with a larger input.
  size_t most_tensor_bytes = SIZE_MAX;
};

/// Like most accelerators, it takes neither Slice nor Concat.
class StandInGpu final : public Backend {
 public:
  StandInGpu(const GpuHabits& habits, std::atomic<int>& copies)
      : habits_(habits), copies_(copies) {}

  std::string name() const override { return "stand-in"; }
  Abilities abilities(const EngineChoice&) const override {
    return {.working_form = {Layout::kChannelsLast, Memory::kDevice},
            .keeps_working_form = habits_.keeps_tensors};
  }
  void start() override {}
  EngineInfo info() const override { return {"1"}; }
  std::vector<Processor> offer(const std::vector<Processor>&) override {
    return {with_engine({"gpu", "gpu", {"gpu"}}, name(), "")};
  }

  Pieces compile(const CompileRequest& request) override {
    return compile_each(request, [&](const PieceRequest& piece) {
      for (const onnx::NodeProto& node : piece.graph.proto.graph().node()) {
        if (is_standard(node, "Slice") || is_standard(node, "Concat"))
          fail("no {}", node.op_type());
        if (!habits_.only_types.empty() && !contains(habits_.only_types, node.op_type())) {
          fail("no {}", node.op_type());
        }
      }
      for (const onnx::ValueInfoProto& input : piece.graph.proto.graph().input()) {
        const TensorType type = tensor_type_of(input.type()).value();
        if (habits_.only_integers && type.type != DType::kUint8) fail("only integers");
        const bool is_sized = !contains(type.shape, -1);
        if (is_sized && byte_size(type.type, type.shape) > habits_.most_tensor_bytes) {
          fail("'{}' is too large", input.name());
        }
      }
      CompileRequest on_a_core{{piece}};
      on_a_core.pieces[0].processor = cpu_processor({allowed_cpus().front()});
      Pieces kernels = Context::instance().backends().reference().compile(on_a_core);
      return std::make_unique<GpuPiece>(*this, piece, std::move(kernels[0]));
    });
  }

 private:
  struct DeviceTensor final : NativeValue {
    explicit DeviceTensor(Tensor held) : tensor(std::move(held)) {}
    Tensor tensor;
  };

  class GpuPiece final : public Piece {
   public:
    GpuPiece(StandInGpu& gpu, PieceRequest request, std::unique_ptr<Piece> kernels)
        : gpu_(gpu), request_(std::move(request)), kernels_(std::move(kernels)) {}

    void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
      const onnx::GraphProto& graph = request_.graph.proto.graph();
      std::vector<std::string> input_names;
      std::vector<std::string> output_names;
      for (const auto& output : graph.output()) output_names.push_back(output.name());

      Frame frame;
      for (int i = 0; i < isize(inputs); ++i) {
        const bool is_there = request_.input_forms[i].memory == Memory::kDevice;
        frame[input_names.emplace_back(graph.input(i).name())] =
            is_there ? dynamic_cast<const DeviceTensor&>(*inputs[i]->native).tensor
                     : gpu_.cross_the_bus(inputs[i]->tensor);
      }

      sleep_for_ms(gpu_.habits_.task_ms);
      const Frame results = run_alone(*kernels_, input_names, output_names, frame);
      for (int i = 0; i < isize(outputs); ++i) {
        const Tensor& result = results.at(output_names[i]);
        if (gpu_.habits_.is_faulty) result.data<float>()[0] += 5;
        deliver(result, request_.output_forms[i], *outputs[i]);
      }
    }
    void cancel() override { kernels_->cancel(); }

   private:
    void deliver(const Tensor& result, const std::vector<Form>& forms, Value& output) {
      if (contains(forms, Form{})) {
        MemoryPool& pool = Context::instance().resources().memory;
        const Tensor room = room_for(output, {result.type(), result.shape()}, pool);
        std::ranges::copy(bytes_of(gpu_.cross_the_bus(result)), room.data<char>());
      }
      if (forms != std::vector{Form{}}) output.native = std::make_shared<DeviceTensor>(result);
    }

    StandInGpu& gpu_;
    PieceRequest request_;
    std::unique_ptr<Piece> kernels_;
  };

  static void sleep_for_ms(double ms) {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms));
  }

  Tensor cross_the_bus(Tensor tensor) {
    ++copies_;
    sleep_for_ms(habits_.copy_ms_per_mb * tensor.byte_size() / 1e6);
    return tensor;
  }

  GpuHabits habits_;
  std::atomic<int>& copies_;
};

/// The reference backend and the stand-in, on this machine's first core and a "gpu".
struct GpuRig {
  static constexpr int kCore = 0;
  static constexpr int kGpu = 1;

  explicit GpuRig(const GpuHabits& habits = {}) : backends(with_stand_in(habits)) {}

  Compiler compiler_for(Model model) {
    return {std::move(model), backends, Context::instance().resources()};
  }

  static PlanScope scope_of(const Model& model) {
    const Processor core = cpu_processor({allowed_cpus().front()});
    const Processor gpu{
        .name = "gpu", .units = {"gpu"}, .engine = {"stand-in"}, .driver = core.name};
    return {model.operator_names(), model.dag, {core, gpu}};
  }

  /// Empty if the lane gives the uncut model's outputs.
  static std::string problem_of(Compiler& compiler, const Lane& lane) {
    const Model& model = compiler.model();
    Pipeline pipeline(compiler, scope_of(model), {{lane}});
    const std::vector frames = {random_frame(model.inputs, {}, 0),
                                random_frame(model.inputs, {}, 1)};
    return Reference(compiler, frames, {}).check(pipeline).problem;
  }

  /// How many tensors have crossed between the host and the device.
  std::atomic<int> copies = 0;
  Backends backends;

 private:
  std::vector<std::unique_ptr<Backend>> with_stand_in(const GpuHabits& habits) {
    auto all = built_in_backends(Context::instance().resources(), "");
    all.resize(1);
    all.push_back(std::make_unique<StandInGpu>(habits, copies));
    return all;
  }
};

/// A stage for each operator, on these processors in their order.
inline Lane stage_for_each(const std::vector<int>& processors) {
  Lane lane{2, {}};
  for (int op = 0; op < isize(processors); ++op) lane.tasks.push_back({processors[op], {op}, op});
  return lane;
}

}  // namespace parapipe
