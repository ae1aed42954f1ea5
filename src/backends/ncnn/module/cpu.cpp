// Runs a network on CPU cores.
//
// We call ncnn's kernels ourselves, and not through its Net, because that lets us say where each
// result goes. A result that leaves the piece in blocks is written straight into the piece's
// output, and one that a Concat joins along the channels is written into its place in the joined
// image. A slice of channels or of rows is only a view.
#include "backends/ncnn/module/compiled_network.h"
#include "backends/ncnn/module/loops.h"
#include "backends/ncnn/module/programs.h"
#include "backends/ncnn/module/strips.h"

namespace parapipe::ncnn_module {
namespace {

/// One sample of an operand. If `matrix` is a view of memory that ncnn allocated, `owner` holds
/// that.
struct Sample {
  ncnn::Mat matrix;
  ncnn::Mat owner;

  bool may_be_overwritten() const { return matrix.refcount != nullptr && *matrix.refcount == 1; }
};

using SampleLists = std::vector<std::vector<Sample>>;

/// Copies row-major elements into the packing that kernels take. The copy also gives them the
/// alignment and the slack at the end that kernels need.
std::vector<Sample> import_row_major(const float* elements, const Samples& shape,
                                     const Matrices& matrices) {
  std::vector<Sample> imported;
  for (int i = 0; i < shape.count; ++i) {
    auto* first = const_cast<float*>(elements + i * layers::element_count(shape.sizes));
    imported.push_back({matrices.repacked(matrices.view(first, shape.sizes, {}),
                                          matrices.usual_packing(shape.sizes.front()))});
  }
  return imported;
}

/// One frame's way through a network.
class CpuRun {
 public:
  CpuRun(const CompiledNetwork& compiled, SampleLists constants, std::span<layers::Port> outputs)
      : compiled_(compiled),
        matrices_(compiled.matrices),
        outputs_(outputs),
        values_(std::move(constants)) {}

  void run(std::span<const layers::Port> inputs) {
    const Network& network = compiled_.network;
    for (size_t i = 0; i < inputs.size(); ++i) {
      take_input(network.inputs[i], inputs[i].host, compiled_.input_forms[i]);
    }
    for (size_t step = 0; step < compiled_.steps.size(); ++step) {
      run_step(compiled_.steps[step], compiled_.kernels[step], compiled_.strip_rows[step]);
      for (const int operand : compiled_.steps[step].last_reads) values_[operand].clear();
    }
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      const std::vector<Sample>& made = values_[network.outputs[i]];
      for (int sample = 0; sample < std::ssize(made); ++sample) {
        matrices_.copy(made[sample].matrix, output_view(i, sample));
      }
    }
  }

 private:
  using Kernels = std::span<const std::shared_ptr<const ncnn::Layer>>;

  ncnn::Mat port_view(float* elements, Form form, int operand, int sample) const {
    const Sizes& sizes = compiled_.samples[operand].sizes;
    const int block = form.layout == Layout::kChannelBlocks ? largest_block() : 1;
    return matrices_.view(elements + sample * layers::element_count(sizes), sizes,
                          {.block = block});
  }

  ncnn::Mat output_view(int output, int sample) const {
    return port_view(outputs_[output].host, compiled_.output_forms[output],
                     compiled_.network.outputs[output], sample);
  }

  void take_input(int operand, float* elements, Form form) {
    const Samples& shape = compiled_.samples[operand];
    if (form.layout != Layout::kChannelBlocks) {
      values_[operand] = import_row_major(elements, shape, matrices_);
      return;
    }
    for (int sample = 0; sample < shape.count; ++sample) {
      const ncnn::Mat given = port_view(elements, form, operand, sample);
      const Packing usual = compiled_.usual_packing(operand);
      values_[operand].push_back(
          {packing_of(given) == usual ? given : matrices_.repacked(given, usual)});
    }
  }

  /// Its matrix is empty if the operand has no home.
  Sample home_of(int operand, int sample) {
    const std::optional<Home>& home = compiled_.homes[operand];
    if (!home) return {};
    if (home->output >= 0) return {output_view(home->output, sample)};

    const Sample& whole = joined_image(home->within, sample);
    const int64_t channels = compiled_.samples[operand].sizes.front();
    return view_of(whole, 0, home->first_channel, channels);
  }

  static Sample view_of(const Sample& image, int axis, int64_t start, int64_t length) {
    return {range_of(image.matrix, axis, start, length),
            image.owner.empty() ? image.matrix : image.owner};
  }

  /// The result of a Concat, which is allocated when the first of its inputs needs it.
  const Sample& joined_image(int operand, int sample) {
    const Samples& shape = compiled_.samples[operand];
    values_[operand].resize(shape.count);
    Sample& joined = values_[operand][sample];
    if (joined.matrix.empty()) joined = home_of(operand, sample);
    if (joined.matrix.empty()) {
      joined = {matrices_.make(shape.sizes, compiled_.usual_packing(operand))};
    }
    return joined;
  }

  void run_step(const Step& step, Kernels kernels, int64_t strip_rows) {
    const Layer& layer = step.layer;
    if (kernels.empty()) {
      values_[layer.output] = chosen_samples(compiled_.network, layer, values_);
    } else if (strip_rows > 0) {
      for (int sample = 0; sample < compiled_.samples[layer.output].count; ++sample) {
        values_[layer.output].push_back(convolve_in_strips(layer, kernels, strip_rows, sample));
      }
    } else if (compiled_.stays_in_parts[layer.output]) {
      for (int sample = 0; sample < compiled_.samples[layer.output].count; ++sample) {
        for (const int input : layer.inputs)
          values_[layer.output].push_back(values_[input][sample]);
      }
    } else if (compiled_.joins_ranges(step)) {
      join_ranges(layer);
    } else if (is_a_view(step)) {
      const Samples& result = compiled_.samples[layer.output];
      const int axis = result.axis(layer.axis);
      for (const Sample& image : values_[layer.inputs.front()]) {
        values_[layer.output].push_back(view_of(image, axis, layer.start, result.sizes[axis]));
      }
    } else if (regroups_samples(compiled_.network, step)) {
      regroup(step, kernels);
    } else {
      for (int sample = 0; sample < compiled_.samples[layer.output].count; ++sample) {
        const Sample home = home_of(layer.output, sample);
        values_[layer.output].push_back(run_kernels(step, kernels, sample, home));
      }
    }
  }

  Sample convolve_in_strips(const Layer& layer, Kernels kernels, int64_t rows, int sample) {
    const std::vector<Sample>& given = values_[layer.inputs.front()];
    const size_t parts = given.size() / compiled_.samples[layer.output].count;
    StripJob job{layer, rows, kernels};
    for (const Sample& part : std::span(given).subspan(sample * parts, parts)) {
      const Packing wanted = matrices_.packing_for(*kernels.front(), part.matrix);
      job.input.push_back(packing_of(part.matrix) == wanted
                              ? part.matrix
                              : matrices_.repacked(part.matrix, wanted));
    }

    Sample result = home_of(layer.output, sample);
    if (result.matrix.empty()) {
      result = {matrices_.make(compiled_.samples[layer.output].sizes,
                               compiled_.usual_packing(layer.output))};
    }
    job.result = result.matrix;
    run_in_strips(job, matrices_);
    return result;
  }

  /// Copies the inputs that were not written into their places.
  void join_ranges(const Layer& layer) {
    const Samples& result = compiled_.samples[layer.output];
    const int axis = result.axis(layer.axis);
    for (int sample = 0; sample < result.count; ++sample) {
      const ncnn::Mat& joined = joined_image(layer.output, sample).matrix;
      int64_t start = 0;
      for (const int input : layer.inputs) {
        const int64_t length = compiled_.samples[input].sizes[axis];
        matrices_.copy(values_[input][sample].matrix, range_of(joined, axis, start, length));
        start += length;
      }
    }
  }

  bool is_a_view(const Step& step) const {
    if (compiled_.moves_along(step, Layer::Kind::kSlice, 1)) return true;
    if (!compiled_.moves_along(step, Layer::Kind::kSlice, 0)) return false;

    const int64_t channels = compiled_.samples[step.layer.output].sizes.front();
    return std::ranges::all_of(values_[step.layer.inputs.front()], [&](const Sample& image) {
      return step.layer.start % image.matrix.elempack == 0 && channels % image.matrix.elempack == 0;
    });
  }

  /// Lays the kernels' results end to end, and divides that among the result's samples.
  void regroup(const Step& step, Kernels kernels) {
    const Layer& layer = step.layer;
    const Sizes& each = step.kernels.back().result_sizes;
    ncnn::Mat all =
        matrices_.make({layers::element_count(compiled_.network.sizes(layer.output))}, {});
    for (int sample = 0; sample < compiled_.samples[layer.inputs.front()].count; ++sample) {
      float* place = static_cast<float*>(all.data) + sample * layers::element_count(each);
      matrices_.copy(run_kernels(step, kernels, sample, {}).matrix,
                     matrices_.view(place, each, {}));
    }
    values_[layer.output] = import_row_major(all, compiled_.samples[layer.output], matrices_);
  }

  /// An input that has one sample is broadcast. One that is not needed again is given up, so that a
  /// kernel may overwrite it.
  std::vector<Sample> take_inputs(const Step& step, int sample) {
    const Layer& layer = step.layer;
    const bool gives_up = layer.inputs.size() == 1 && !step.last_reads.empty();
    std::vector<Sample> inputs;
    for (const int operand : layer.inputs) {
      std::vector<Sample>& samples = values_[operand];
      Sample& held = samples[samples.size() == 1 ? 0 : sample];
      inputs.push_back(gives_up ? std::exchange(held, {}) : held);
    }
    return inputs;
  }

  Sample run_kernels(const Step& step, Kernels kernels, int sample, const Sample& home) {
    std::vector<Sample> current = take_inputs(step, sample);
    for (size_t i = 0; i < kernels.size(); ++i) {
      const ncnn::Layer& kernel = *kernels[i];
      for (Sample& input : current) adapt(input, kernel);

      // The home is offered to the last kernel that makes a new matrix.
      const bool is_last_to_write = std::ranges::all_of(
          kernels.subspan(i + 1), [](const auto& later) { return works_in_place(*later); });
      const Sample& offered = is_last_to_write ? home : no_home_;
      Sample result = works_in_place(kernel) ? run_in_place(kernel, current.front(), offered, step)
                                             : run_into(kernel, current, offered, step);
      current.clear();
      current.push_back(std::move(result));
    }
    return current.front();
  }

  static bool works_in_place(const ncnn::Layer& kernel) {
    return kernel.one_blob_only && kernel.support_inplace;
  }

  // A plain convolution finds each channel by the matrix's own spacing, so it can read a view of
  // rows.
  void adapt(Sample& input, const ncnn::Layer& kernel) const {
    const Packing wanted = matrices_.packing_for(kernel, input.matrix);
    const bool is_usable = packing_of(input.matrix) == wanted &&
                           (has_usual_spacing(input.matrix) || kernel.type == "Convolution");
    if (!is_usable) input = {matrices_.repacked(input.matrix, wanted)};
  }

  Sample run_in_place(const ncnn::Layer& kernel, Sample& input, const Sample& home,
                      const Step& step) const {
    Sample result;
    if (!home.matrix.empty() && packing_of(home.matrix) == packing_of(input.matrix)) {
      matrices_.copy(input.matrix, home.matrix);
      result = home;
    } else if (input.may_be_overwritten()) {
      result = std::exchange(input, {});
    } else {
      result = {matrices_.repacked(input.matrix, packing_of(input.matrix))};
    }
    check_status(kernel.forward_inplace(result.matrix, matrices_.options_of(kernel)),
                 step.layer.origin);
    return result;
  }

  Sample run_into(const ncnn::Layer& kernel, const std::vector<Sample>& inputs, const Sample& home,
                  const Step& step) const {
    std::vector<ncnn::Mat> given;
    given.reserve(inputs.size());
    for (const Sample& input : inputs) given.push_back(input.matrix);
    std::vector<ncnn::Mat> made = {home.matrix};
    const ncnn::Option& options = matrices_.options_of(kernel);
    check_status(kernel.one_blob_only ? kernel.forward(given[0], made[0], options)
                                      : kernel.forward(given, made, options),
                 step.layer.origin);

    // A kernel that has nothing to do gives back its input, which may be a view.
    if (made[0].data == given[0].data) return {made[0], inputs[0].owner};
    return {made[0], made[0].data == home.matrix.data ? home.owner : ncnn::Mat()};
  }

  const CompiledNetwork& compiled_;
  const Matrices& matrices_;
  std::span<layers::Port> outputs_;
  const Sample no_home_;

  /// By operand. One that stays in parts has those of its first sample, then those of its second,
  /// and so on.
  SampleLists values_;
};

class CpuProgram final : public layers::Program {
 public:
  CpuProgram(const layers::ProgramRequest& request, layers::Host& host)
      : compiled_(request, host), constants_(compiled_.samples.size()) {
    for (const Step& step : compiled_.steps) {
      for (const int input : step.layer.inputs) {
        const layers::Constant& constant = compiled_.network.operands[input].constant;
        if (constant.empty()) continue;
        constants_[input] = import_row_major(constant.values().data(), compiled_.samples[input],
                                             compiled_.matrices);
      }
    }
  }

  void run(std::span<const layers::Port> inputs, std::span<layers::Port> outputs,
           layers::Team& team) override {
    const LoopsOnTeam loops(team);
    CpuRun(compiled_, constants_, outputs).run(inputs);
  }

 private:
  CompiledNetwork compiled_;
  SampleLists constants_;
};

}  // namespace

std::unique_ptr<layers::Program> cpu_program(const layers::ProgramRequest& request,
                                             layers::Host& host) {
  return std::make_unique<CpuProgram>(request, host);
}

}  // namespace parapipe::ncnn_module
