// The C API, as a layer over the public C++ one. No exception leaves this file.
#include <parapipe/c_api.h>
#include <parapipe/deployment.h>

#include <deque>
#include <span>

#include "base/dtype.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// The arrays point into `tensors`, and into nothing that moves when this does.
class DescribedTensors {
 public:
  /// An output with no axes may be a scalar, or one whose rank is not known.
  DescribedTensors(std::vector<TensorInfo> tensors, bool are_outputs)
      : tensors_(std::move(tensors)) {
    for (const auto& [name, type, shape, axis_names] : tensors_) {
      const bool is_open = contains(shape, -1) || (are_outputs && shape.empty());
      const size_t bytes = is_open ? 0 : byte_size(type, shape);
      arrays_.push_back(
          {name.c_str(), static_cast<int32_t>(type), shape.size(), shape.data(), nullptr, bytes});
    }
  }
  DescribedTensors(const DescribedTensors&) = delete;
  DescribedTensors& operator=(const DescribedTensors&) = delete;

  const std::vector<parapipe_array>& arrays() const { return arrays_; }

 private:
  std::vector<TensorInfo> tensors_;
  std::vector<parapipe_array> arrays_;
};

}  // namespace
}  // namespace parapipe

// NOLINTBEGIN(readability-identifier-naming): the header names these types for C

struct parapipe_runner {
  parapipe_runner(parapipe::Runner opened, bool is_of_a_deployment)
      : runner(std::move(opened)), is_stream(is_of_a_deployment) {}

  parapipe::Runner runner;
  const bool is_stream;
  const parapipe::DescribedTensors inputs{runner.inputs(), /*are_outputs=*/false};
  const parapipe::DescribedTensors outputs{runner.outputs(), /*are_outputs=*/true};
};

struct parapipe_deployment {
  std::vector<std::string> names;
  std::deque<parapipe_runner> streams;
};

struct parapipe_result {
  parapipe_result(parapipe::Result taken, const parapipe_runner& from) : result(std::move(taken)) {
    for (const parapipe_array& described : from.outputs.arrays()) {
      const auto output = result.outputs.find(described.name);
      if (output == result.outputs.end()) continue;
      const auto& [name, tensor] = *output;
      arrays.push_back({name.c_str(), static_cast<int32_t>(tensor.type()), tensor.shape().size(),
                        tensor.shape().data(), tensor.data(), tensor.byte_size()});
    }
  }

  const parapipe::Result result;
  std::vector<parapipe_array> arrays;
};

// NOLINTEND(readability-identifier-naming)

namespace parapipe {
namespace {

thread_local std::string last_error;

parapipe_code failure(parapipe_code code, const char* message) {
  last_error = message;
  return code;
}

/// Runs `work`, and turns what it throws into a code.
template <typename Work>
parapipe_code guarded(Work work) noexcept {
  try {
    work();
    return PARAPIPE_SUCCESS;
  } catch (const TimeoutError& error) {
    return failure(PARAPIPE_TIMED_OUT, error.what());
  } catch (const InputError& error) {
    return failure(PARAPIPE_INPUT_ERROR, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return failure(PARAPIPE_INPUT_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return failure(PARAPIPE_RUN_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return failure(PARAPIPE_RUN_ERROR, error.what());
  }
}

template <typename Object>
Object* required(Object* pointer, const char* what) {
  if (pointer == nullptr) refuse("{} is NULL", what);
  return pointer;
}

/// Clears the place for a call's result, so that a caller may free it whatever happens.
template <typename Object>
Object*& cleared(Object** place, const char* what) {
  return *required(place, what) = nullptr;
}

template <typename Element>
std::span<const Element> list_of(const Element* elements, size_t count, const char* what) {
  return {count == 0 ? elements : required(elements, what), count};
}

const parapipe_array* with_count(const std::vector<parapipe_array>* arrays, size_t* count) {
  if (count != nullptr) *count = arrays == nullptr ? 0 : arrays->size();
  return arrays == nullptr ? nullptr : arrays->data();
}

Timeout timeout_of(double ms) { return Timeout(ms < 0 ? kInfinity : ms); }

DeploymentOptions options_from(std::span<const parapipe_option> given) {
  DeploymentOptions options;
  for (const parapipe_option& option : given) {
    const std::string key = required(option.key, "an option's key");
    const std::string value = required(option.value, "an option's value");
    if (key == "soc") {
      options.soc = value;
    } else if (key == "ort_library") {
      options.ort_library = value;
    } else if (key == "when_full") {
      if (value != "block" && value != "drop") {
        refuse("when_full is 'block' or 'drop', not '{}'", value);
      }
      options.when_full = value == "drop" ? WhenFull::kDropOldest : WhenFull::kBlock;
    } else if (key == "cores") {
      const std::optional<std::vector<int>> cpus = parse_cpu_name("cpu" + value);
      if (!cpus) refuse("cores are numbers of CPUs, such as '2,3' or '4-7', not '{}'", value);
      options.cores = *cpus;
    } else {
      refuse("there is no option '{}'{}", key,
             suggestion(key, {"soc", "ort_library", "when_full", "cores"}));
    }
  }
  return options;
}

Tensor borrowed(const parapipe_array& array) {
  if (array.rank > kHighestRank) refuse("its rank is {}, over {}", array.rank, kHighestRank);
  const std::span<const int64_t> sizes = list_of(array.shape, array.rank, "its shape");
  const Shape shape(sizes.begin(), sizes.end());
  if (contains(shape, -1)) refuse("its shape has a -1; give the sizes of this frame");

  const DType type{array.type};
  const size_t bytes = byte_size(type, shape);
  if (array.bytes != bytes) {
    refuse("it has {} bytes, and {} of {} takes {}", array.bytes, shape_text(shape),
           dtype_name(type), bytes);
  }
  return bytes == 0 ? Tensor(type, shape)
                    : Tensor::borrow(type, shape, required(array.data, "its data"));
}

Frame borrowed(const parapipe_array* arrays, size_t count) {
  Frame frame;
  for (const parapipe_array& array : list_of(arrays, count, "a list of arrays")) {
    const std::string name = required(array.name, "an array's name");
    if (frame.contains(name)) refuse("array '{}' is given twice", name);
    frame[name] = naming_errors(fmt::format("array '{}'", name), [&] { return borrowed(array); });
  }
  return frame;
}

}  // namespace
}  // namespace parapipe

using namespace parapipe;

const char* parapipe_last_error() { return last_error.c_str(); }

parapipe_code parapipe_runner_open(const char* model, const char* plan,
                                   const parapipe_option* options, size_t option_count,
                                   parapipe_runner** runner) {
  return guarded([&] {
    parapipe_runner*& place = cleared(runner, "the place for the runner");
    const DeploymentOptions given = options_from(list_of(options, option_count, "the options"));
    Runner opened(required(model, "the model"), plan == nullptr ? "" : plan,
                  {given.soc, given.ort_library, given.when_full.value_or(WhenFull::kBlock)}, {},
                  given.cores);
    place = new parapipe_runner(std::move(opened), /*is_of_a_deployment=*/false);
  });
}

void parapipe_runner_close(parapipe_runner* runner) {
  if (runner == nullptr) return;
  guarded([&] { runner->runner.close(); });
  if (!runner->is_stream) delete runner;
}

parapipe_code parapipe_deployment_open(const char* file, const parapipe_option* options,
                                       size_t option_count, parapipe_deployment** deployment) {
  return guarded([&] {
    parapipe_deployment*& place = cleared(deployment, "the place for the deployment");
    Deployment opened(required(file, "the file"),
                      options_from(list_of(options, option_count, "the options")));
    auto held = std::make_unique<parapipe_deployment>();
    held->names = opened.stream_names();
    for (const std::string& name : held->names) {
      held->streams.emplace_back(std::move(opened[name]), /*is_of_a_deployment=*/true);
    }
    place = held.release();
  });
}

void parapipe_deployment_close(parapipe_deployment* deployment) { delete deployment; }

const char* parapipe_stream_name(const parapipe_deployment* deployment, size_t index) {
  if (deployment == nullptr || index >= deployment->names.size()) return nullptr;
  return deployment->names[index].c_str();
}

parapipe_code parapipe_stream(parapipe_deployment* deployment, const char* name,
                              parapipe_runner** runner) {
  return guarded([&] {
    parapipe_runner*& place = cleared(runner, "the place for the runner");
    const std::vector<std::string>& names = required(deployment, "the deployment")->names;
    const int index = index_of(names, required(name, "the name"));
    if (index == kNone)
      refuse("the deployment has no stream '{}'{}", name, suggestion(name, names));
    place = &deployment->streams[index];
  });
}

const parapipe_array* parapipe_inputs(const parapipe_runner* runner, size_t* count) {
  return with_count(runner == nullptr ? nullptr : &runner->inputs.arrays(), count);
}

const parapipe_array* parapipe_outputs(const parapipe_runner* runner, size_t* count) {
  return with_count(runner == nullptr ? nullptr : &runner->outputs.arrays(), count);
}

size_t parapipe_capacity(const parapipe_runner* runner) {
  return runner == nullptr ? 0 : runner->runner.capacity();
}

parapipe_code parapipe_run(parapipe_runner* runner, const parapipe_array* inputs,
                           size_t input_count, const parapipe_array* into, size_t into_count,
                           parapipe_result** result) {
  if (result != nullptr) *result = nullptr;
  return guarded([&] {
    Frame outputs = required(runner, "the runner")
                        ->runner.run(borrowed(inputs, input_count), borrowed(into, into_count));
    if (result != nullptr) *result = new parapipe_result({.outputs = std::move(outputs)}, *runner);
  });
}

parapipe_code parapipe_submit(parapipe_runner* runner, const parapipe_array* inputs,
                              size_t input_count, const parapipe_array* into, size_t into_count,
                              uint64_t tag, double timeout_ms) {
  return guarded([&] {
    required(runner, "the runner")
        ->runner.submit_for(timeout_of(timeout_ms), borrowed(inputs, input_count), tag,
                            borrowed(into, into_count));
  });
}

parapipe_code parapipe_take(parapipe_runner* runner, double timeout_ms, parapipe_result** result) {
  const parapipe_code code = guarded([&] {
    parapipe_result*& place = cleared(result, "the place for the result");
    std::optional<Result> taken =
        required(runner, "the runner")->runner.take_for(timeout_of(timeout_ms));
    if (taken) place = new parapipe_result(std::move(*taken), *runner);
  });
  if (code != PARAPIPE_SUCCESS || *result != nullptr) return code;
  return failure(PARAPIPE_END, "the runner has finished, and has no more results");
}

parapipe_code parapipe_finish(parapipe_runner* runner) {
  return guarded([&] { required(runner, "the runner")->runner.finish(); });
}

parapipe_code parapipe_metrics(const parapipe_runner* runner, const char** text) {
  thread_local std::string latest;
  return guarded([&] {
    const char*& place = cleared(text, "the place for the text");
    latest = prometheus_text({required(runner, "the runner")->runner.stats()});
    place = latest.c_str();
  });
}

parapipe_code parapipe_result_code(const parapipe_result* result) {
  if (result == nullptr) return failure(PARAPIPE_INPUT_ERROR, "the result is NULL");
  if (result->result.status == Result::Status::kDropped) return PARAPIPE_DROPPED;
  return result->result.status == Result::Status::kDone ? PARAPIPE_SUCCESS : PARAPIPE_RUN_ERROR;
}

const char* parapipe_result_error(const parapipe_result* result) {
  return result == nullptr ? "the result is NULL" : result->result.error.c_str();
}

uint64_t parapipe_result_tag(const parapipe_result* result) {
  return result == nullptr ? 0 : result->result.tag;
}

const parapipe_array* parapipe_result_outputs(const parapipe_result* result, size_t* count) {
  return with_count(result == nullptr ? nullptr : &result->arrays, count);
}

void parapipe_result_free(parapipe_result* result) { delete result; }
