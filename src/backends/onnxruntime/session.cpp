#include "backends/onnxruntime/session.h"

#include <malloc.h>

#include <mutex>
#include <unordered_set>
#include <utility>

#include "backends/memory_pool.h"
#include "backends/onnxruntime/provider.h"
#include "base/dtype.h"
#include "onnx/builtin.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"

namespace parapipe::ort {
namespace {

struct OrtNative final : NativeValue {
  explicit OrtNative(Owned<OrtValue> owned) : value(std::move(owned)) {}
  Owned<OrtValue> value;
};

void keep_message(void* log, OrtLoggingLevel, const char*, const char*, const char*,
                  const char* message) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static_cast<std::vector<std::string>*>(log)->emplace_back(message);
}

void apply(const SessionSettings& settings, const Library& ort, OrtSessionOptions* options) {
  const OrtApi& api = ort.api;
  const auto set = [&](const char* key, const std::string& value) {
    ort.check(api.AddSessionConfigEntry(options, key, value.c_str()));
  };
  const GraphOptimizationLevel least = settings.fold_constants ? ORT_ENABLE_BASIC : ORT_DISABLE_ALL;
  ort.check(
      api.SetSessionGraphOptimizationLevel(options, settings.optimise ? ORT_ENABLE_ALL : least));
  if (settings.for_speed) {
    if (settings.provider == nullptr) set("session.use_env_allocators", "1");
    // The pool hands a freed block, still in cache, to the next tensor; a pattern would not.
    ort.check(api.DisableMemPattern(options));
  } else {
    set("session.disable_prepacking", "1");
    ort.check(api.DisableCpuMemArena(options));
  }
  if (settings.provider != nullptr && !settings.may_fall_back) {
    set("session.disable_cpu_ep_fallback", "1");
  }
  if (settings.log != nullptr) {
    ort.check(api.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_VERBOSE));
    ort.check(api.SetUserLoggingFunction(options, keep_message, settings.log));
  }
  if (!settings.save_as.empty()) {
    ort.check(api.SetOptimizedModelFilePath(options, settings.save_as.c_str()));
    set("session.optimized_model_external_initializers_file_name", "weights");
  }
  if (!settings.profile_prefix.empty()) {
    ort.check(api.EnableProfiling(options, settings.profile_prefix.c_str()));
  }
}

/// Weights that kernels read where they lie. Others may be repacked, and are then freed.
std::unordered_set<std::string> weights_used_in_place(const OnnxModel& model) {
  const onnx::GraphProto& graph = model.proto.graph();
  const GraphIndex index(graph);
  std::unordered_set<std::string> names;
  for (const auto& [name, weight] : model.weights) {
    const auto in_place = [&](int node) {
      const std::string& type = graph.node(node).op_type();
      return type == "Conv" || type == "FusedConv" || type == "Gather";
    };
    const std::vector<int>& readers = index.readers(name);
    if (!readers.empty() && std::ranges::all_of(readers, in_place)) names.insert(name);
  }
  return names;
}

Owned<OrtValue> wrap(const Library& ort, const Tensor& tensor) {
  return ort.make(ort.api.ReleaseValue, ort.api.CreateTensorWithDataAsOrtValue, ort.cpu_memory,
                  tensor.data(), tensor.byte_size(), tensor.shape().data(), tensor.shape().size(),
                  static_cast<ONNXTensorElementDataType>(tensor.type()));
}

Shape shape_of(const Library& ort, const OrtTensorTypeAndShapeInfo* tensor) {
  Shape shape(ort.get<size_t>(ort.api.GetDimensionsCount, tensor));
  ort.check(ort.api.GetDimensions(tensor, shape.data(), shape.size()));
  return shape;
}

onnx::TypeProto to_proto(const Library& ort, const OrtTypeInfo* type) {
  const OrtApi& api = ort.api;
  onnx::TypeProto proto;
  const auto kind = ort.get<ONNXType>(api.GetOnnxTypeFromTypeInfo, type);
  if (kind == ONNX_TYPE_TENSOR) {
    const auto* tensor =
        ort.get<const OrtTensorTypeAndShapeInfo*>(api.CastTypeInfoToTensorInfo, type);
    auto& described = *proto.mutable_tensor_type();
    described.set_elem_type(ort.get<ONNXTensorElementDataType>(api.GetTensorElementType, tensor));
    for (const int64_t size : shape_of(ort, tensor)) {  // a scalar and an unknown rank look alike
      auto& dim = *described.mutable_shape()->add_dim();
      if (size >= 0) dim.set_dim_value(size);
    }
  } else if (kind == ONNX_TYPE_SEQUENCE) {
    const auto* list =
        ort.get<const OrtSequenceTypeInfo*>(api.CastTypeInfoToSequenceTypeInfo, type);
    *proto.mutable_sequence_type()->mutable_elem_type() =
        to_proto(ort, ort.make(api.ReleaseTypeInfo, api.GetSequenceElementType, list).get());
  } else if (kind == ONNX_TYPE_OPTIONAL) {
    const auto* maybe =
        ort.get<const OrtOptionalTypeInfo*>(api.CastTypeInfoToOptionalTypeInfo, type);
    *proto.mutable_optional_type()->mutable_elem_type() =
        to_proto(ort, ort.make(api.ReleaseTypeInfo, api.GetOptionalContainedTypeInfo, maybe).get());
  } else if (kind == ONNX_TYPE_MAP) {
    const auto* map = ort.get<const OrtMapTypeInfo*>(api.CastTypeInfoToMapTypeInfo, type);
    proto.mutable_map_type()->set_key_type(
        ort.get<ONNXTensorElementDataType>(api.GetMapKeyType, map));
    *proto.mutable_map_type()->mutable_value_type() =
        to_proto(ort, ort.make(api.ReleaseTypeInfo, api.GetMapValueType, map).get());
  }
  return proto;
}

/// Each calling thread remembers, across sessions, which threads of a pool it hands work to first,
/// and picks them arbitrarily on first use. One run on a pool of just the started threads makes
/// it pick those.
void prefer_started_threads(const Library& ort, const std::vector<int>& cpus) {
  constexpr size_t kEnoughToDivide = 400'000;
  thread_local bool is_done = false;
  if (std::exchange(is_done, true)) return;
  const Model model = convolution_chain(1, kEnoughToDivide);
  Session session(ort, *model.onnx, {.cpus = cpus});
  run_whole(session, model, random_frame(model.inputs, {}, 0));
}

}  // namespace

Session::Session(const Library& library, const OnnxModel& model, const SessionSettings& settings)
    : ort_(library),
      team_(settings.cpus, settings.parts),
      session_(nullptr, library.api.ReleaseSession),
      run_options_(library.make(library.api.ReleaseRunOptions, library.api.CreateRunOptions)),
      input_count_(model.proto.graph().input_size()),
      is_for_speed_(settings.for_speed) {
  const OrtApi& api = ort_.api;
  const auto options = ort_.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  ort_.check(api.SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  if (!settings.defaults) {
    apply(settings, ort_, options.get());
    team_.configure(ort_, options.get());
  }
  if (const Processor* processor = settings.provider) {
    append_provider(ort_, processor->engine, std::max(1, isize(cpus_of(*processor))),
                    options.get());
  }
  const auto lent = add_weights(model, settings, options.get());
  const std::string bytes = model.proto.SerializeAsString();
  session_ = ort_.make(api.ReleaseSession, api.CreateSessionFromArray, ort_.env, bytes.data(),
                       bytes.size(), options.get());

  for (const auto& input : model.proto.graph().input()) names_.push_back(input.name());
  for (const auto& output : model.proto.graph().output()) names_.push_back(output.name());
  for (const std::string& name : names_) name_pointers_.push_back(name.c_str());
  values_.resize(names_.size());
}

Session::~Session() {
  if (is_for_speed_) return;
  // Its copies of the weights would stay in the heap, while the next session makes its own.
  session_.reset();
  ::malloc_trim(0);
}

std::vector<Owned<OrtValue>> Session::add_weights(const OnnxModel& model,
                                                  const SessionSettings& settings,
                                                  OrtSessionOptions* options) {
  const bool shares = settings.for_speed && !settings.optimise && !settings.defaults;
  const auto in_place = shares ? weights_used_in_place(model) : std::unordered_set<std::string>{};
  std::vector<const char*> names;
  std::vector<const OrtValue*> values;
  std::vector<Owned<OrtValue>> lent;
  for (const auto& [name, weight] : model.weights) {
    if (in_place.contains(name)) {
      weight_values_.push_back(wrap(ort_, weights_.emplace_back(memory_pool::share(weight))));
      ort_.check(ort_.api.AddInitializer(options, name.c_str(), weight_values_.back().get()));
    } else {
      names.push_back(name.c_str());
      values.push_back(lent.emplace_back(wrap(ort_, weight)).get());
    }
  }
  if (!names.empty()) {
    ort_.check(
        ort_.api.AddExternalInitializers(options, names.data(), values.data(), names.size()));
  }
  return lent;
}

void Session::run(std::span<const Value* const> inputs, std::span<Value* const> outputs) {
  ensure(inputs.size() + outputs.size() == values_.size(), "a value for each port");
  if (team_.has_extra_parts()) prefer_started_threads(ort_, team_.cpus());
  wrapped_.clear();
  const auto native_of = [&](const Value& value) {
    const auto* native = dynamic_cast<const OrtNative*>(value.native.get());
    return native != nullptr ? native->value.get()
                             : wrapped_.emplace_back(wrap(ort_, value.tensor)).get();
  };
  for (size_t i = 0; i < inputs.size(); ++i) values_[i] = native_of(*inputs[i]);
  const std::span results = std::span(values_).subspan(inputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] = outputs[i]->is_planned ? native_of(*outputs[i]) : nullptr;
  }
  ort_.check(ort_.api.Run(session_.get(), run_options_.get(), name_pointers_.data(), values_.data(),
                          inputs.size(), name_pointers_.data() + inputs.size(), outputs.size(),
                          results.data()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]->is_planned) *outputs[i] = adopt(results[i]);
  }
}

void Session::cancel() { ort_.check(ort_.api.RunOptionsSetTerminate(run_options_.get())); }

onnx::TypeProto Session::output_type(int index) const {
  return to_proto(ort_, ort_.make(ort_.api.ReleaseTypeInfo, ort_.api.SessionGetOutputTypeInfo,
                                  session_.get(), static_cast<size_t>(index))
                            .get());
}

FixedTypes Session::output_types() const {
  FixedTypes types;
  for (int i = 0; input_count_ + i < isize(names_); ++i) {
    if (auto type = tensor_type_of(output_type(i)))
      types[names_[input_count_ + i]] = std::move(*type);
  }
  return types;
}

Path Session::end_profile() {
  auto* allocator = ort_.get<OrtAllocator*>(ort_.api.GetAllocatorWithDefaultOptions);
  char* name = ort_.get<char*>(ort_.api.SessionEndProfiling, session_.get(), allocator);
  Path path = name;
  ort_.check(ort_.api.AllocatorFree(allocator, name));
  return path;
}

std::shared_ptr<const NativeValue> native_form(const Library& library, const Tensor& tensor) {
  return std::make_shared<OrtNative>(wrap(library, tensor));
}

Value Session::adopt(OrtValue* output) const {
  const OrtApi& api = ort_.api;
  const auto native = std::make_shared<OrtNative>(Owned<OrtValue>(output, api.ReleaseValue));
  if (!ort_.get<int>(api.HasValue, output) || !ort_.get<int>(api.IsTensor, output)) {
    return {{}, native};
  }
  const auto described =
      ort_.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, output);
  const DTypeInfo* type =
      find_dtype(ort_.get<ONNXTensorElementDataType>(api.GetTensorElementType, described.get()));
  if (type == nullptr) return {{}, native};
  const std::shared_ptr<void> elements(native, ort_.get<void*>(api.GetTensorMutableData, output));
  return {Tensor(type->type, shape_of(ort_, described.get()), elements), native};
}

}  // namespace parapipe::ort
