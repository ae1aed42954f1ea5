#include "backends/ncnn/module/compiled_network.h"

#include "backends/ncnn/module/strips.h"

namespace parapipe::ncnn_module {
namespace {

/// Kernels have no state, so all programs that need the same one share it with its weights.
std::shared_ptr<const ncnn::Layer> shared_kernel(const Kernel& kernel, const Matrices& matrices,
                                                 layers::Host& host) {
  const auto make = [&]() -> std::shared_ptr<void> {
    std::unique_ptr<ncnn::Layer> made(ncnn::create_layer_cpu(kernel.type.c_str()));
    made->type = kernel.type;

    // It may outlive this program, and so cannot take its weights from the program's allocator.
    ncnn::Option options = matrices.options_of(*made);
    options.blob_allocator = options.workspace_allocator = nullptr;
    kernel.prepare(*made, options);
    return std::shared_ptr<ncnn::Layer>(made.release(), [options](ncnn::Layer* layer) {
      layer->destroy_pipeline(options);
      delete layer;
    });
  };

  const std::string settings = kernel.description() + " in " + matrices.description();
  std::vector<std::string_view> description = {"a kernel of ncnn", settings};
  for (const layers::Constant& weight : kernel.weights) {
    description.emplace_back(reinterpret_cast<const char*>(weight.values().data()),
                             weight.values().size_bytes());
  }
  return std::static_pointer_cast<ncnn::Layer>(host.share(description, make));
}

}  // namespace

CompiledNetwork::CompiledNetwork(const layers::ProgramRequest& request, layers::Host& host)
    : network{request.network.operands, {}, request.network.inputs, request.network.outputs},
      input_forms(request.input_forms),
      output_forms(request.output_forms),
      matrices(request.precision, std::max(request.chunks, layers::kFewestTiles), host),
      steps(plan_steps(request.network)),
      homes(network.operands.size()),
      stays_in_parts(network.operands.size(), false) {
  for (const layers::Operand& operand : network.operands) samples.emplace_back(operand.sizes);
  choose_strips(request.cores);
  find_homes();

  for (Step& step : steps) {
    std::vector<std::shared_ptr<const ncnn::Layer>>& of_step = kernels.emplace_back();
    for (Kernel& kernel : step.kernels) {
      of_step.push_back(shared_kernel(kernel, matrices, host));
      kernel.weights.clear();
    }
  }
}

bool CompiledNetwork::moves_along(const Step& step, Layer::Kind kind, int axis) const {
  const Samples& result = samples[step.layer.output];
  return step.layer.kind == kind && result.sizes.size() == 3 &&
         result.axis(step.layer.axis) == axis;
}

bool CompiledNetwork::joins_ranges(const Step& step) const {
  const auto is_packed_alike = [&](int input) {
    return usual_packing(input) == usual_packing(step.layer.output);
  };
  return moves_along(step, Layer::Kind::kConcat, 1) ||
         (moves_along(step, Layer::Kind::kConcat, 0) &&
          std::ranges::all_of(step.layer.inputs, is_packed_alike));
}

// A convolution that reads the parts of a join is one strip if it would otherwise have none.
void CompiledNetwork::choose_strips(int cores) {
  for (const Step& step : steps) {
    stays_in_parts[step.layer.output] = moves_along(step, Layer::Kind::kConcat, 1);
  }
  for (const int output : network.outputs) stays_in_parts[output] = false;
  for (const Step& step : steps) {
    if (may_run_in_strips(network, step)) continue;
    for (const int input : step.layer.inputs) stays_in_parts[input] = false;
  }

  for (Step& step : steps) {
    int64_t& rows = strip_rows.emplace_back(0);
    if (!may_run_in_strips(network, step)) continue;

    rows = rows_in_a_strip(network, step, cores);
    if (rows == 0 && stays_in_parts[step.layer.inputs.front()]) {
      rows = samples[step.layer.output].sizes[1];
    }
    if (rows > 0) prepare_for_strips(step, rows);
  }
}

void CompiledNetwork::find_homes() {
  for (int i = 0; i < std::ssize(network.outputs); ++i) {
    const int operand = network.outputs[i];
    const bool is_as_made = output_forms[i].layout == Layout::kChannelBlocks &&
                            usual_packing(operand) == Packing{sizeof(float), largest_block()};
    if (is_as_made) homes[operand] = {.output = i};
  }

  for (const Step& step : steps) {
    if (!joins_ranges(step) || !moves_along(step, Layer::Kind::kConcat, 0)) continue;
    int64_t channel = 0;
    for (const int input : step.layer.inputs) {
      if (!homes[input]) homes[input] = {.within = step.layer.output, .first_channel = channel};
      channel += samples[input].sizes.front();
    }
  }
}

}  // namespace parapipe::ncnn_module
