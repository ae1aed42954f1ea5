#include "backends/onnxruntime/provider.h"

#include <mutex>
#include <set>

#include "backends/onnxruntime/session_piece.h"
#include "base/text.h"
#include "platform/cpus.h"

namespace parapipe::ort {
namespace {

constexpr std::string_view kSuffix = "ExecutionProvider";

/// "WebGPU" and "WebGpuExecutionProvider" are one name.
std::string short_name(std::string name) {
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

/// Options as the two lists of C strings that ONNX Runtime takes. They point into the map.
struct Options {
  explicit Options(const std::map<std::string, std::string>& given) {
    for (const auto& [key, value] : given) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

void append_plugin([[maybe_unused]] const Library& ort, const EngineChoice& choice,
                   [[maybe_unused]] const Options& options,
                   [[maybe_unused]] OrtSessionOptions* session) {
#if ORT_API_VERSION >= 22
  if (ort.minor_version < 22) fail("ONNX Runtime {} is too old for plugins", ort.version);
  static std::mutex mutex;
  static std::set<std::pair<const Library*, std::string>> registered;
  const std::scoped_lock lock(mutex);
  const std::string path = std::filesystem::absolute(choice.library);
  if (!registered.contains({&ort, path})) {
    ort.check(
        ort.api.RegisterExecutionProviderLibrary(ort.env, choice.device.c_str(), path.c_str()));
    registered.emplace(&ort, path);
  }
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  ort.check(ort.api.GetEpDevices(ort.env, &devices, &count));
  for (const OrtEpDevice* device : std::span(devices, count)) {
    if (short_name(ort.api.EpDevice_EpName(device)) != short_name(choice.device)) continue;
    return ort.check(ort.api.SessionOptionsAppendExecutionProvider_V2(
        session, ort.env, &device, 1, options.keys.data(), options.values.data(),
        options.keys.size()));
  }
  fail("the plugin {} finds no device for it", choice.library);
#else
  fail("{} is a plugin, and parapipe was built with headers older than 1.22", choice.library);
#endif
}

/// For the providers that take their options as an object of their own.
template <typename Settings, typename Create, typename Update, typename Append>
void append_typed(const Library& ort, const Options& options, OrtSessionOptions* session,
                  Create create, Update update, Append append, void (*release)(Settings*)) {
  const auto settings = ort.make(release, create);
  ort.check(
      update(settings.get(), options.keys.data(), options.values.data(), options.keys.size()));
  ort.check(append(session, settings.get()));
}

void append_built_in(const Library& ort, const std::string& device, const Options& options,
                     OrtSessionOptions* session) {
  const OrtApi& api = ort.api;
  const std::string name = short_name(device);
  if (name == "cuda") {
    append_typed(ort, options, session, api.CreateCUDAProviderOptions,
                 api.UpdateCUDAProviderOptions, api.SessionOptionsAppendExecutionProvider_CUDA_V2,
                 api.ReleaseCUDAProviderOptions);
  } else if (name == "tensorrt") {
    append_typed(
        ort, options, session, api.CreateTensorRTProviderOptions, api.UpdateTensorRTProviderOptions,
        api.SessionOptionsAppendExecutionProvider_TensorRT_V2, api.ReleaseTensorRTProviderOptions);
  } else if (name == "dnnl") {
    append_typed(ort, options, session, api.CreateDnnlProviderOptions,
                 api.UpdateDnnlProviderOptions, api.SessionOptionsAppendExecutionProvider_Dnnl,
                 api.ReleaseDnnlProviderOptions);
  } else if (void* own = ort.symbol("OrtSessionOptionsAppendExecutionProvider_" + device);
             own != nullptr && name == "vsinpu") {
    ort.check(reinterpret_cast<OrtStatus* (*)(OrtSessionOptions*)>(own)(session));
  } else {
    ort.check(api.SessionOptionsAppendExecutionProvider(
        session, device.c_str(), options.keys.data(), options.values.data(), options.keys.size()));
  }
}

/// A provider that works with the channels last may have no Transpose for its own borders, as
/// XNNPACK has none. The Transposes that ONNX Runtime adds there are part of the task's cost, and
/// not work handed back. This loads the piece with the CPU allowed, and reads from ONNX Runtime's
/// log whether those are all that the CPU got.
bool needs_cpu_only_for_layout(const Library& library, const OnnxModel& piece,
                               SessionSettings settings) {
  const auto is_transpose = [](const auto& node) { return node.op_type() == "Transpose"; };
  if (std::ranges::any_of(piece.proto.graph().node(), is_transpose)) return false;

  std::vector<std::string> log;
  settings.log = &log;
  {
    const Session trial(library, piece, settings);
  }

  // Where providers share a graph, the log has a heading for each, and then a line for each node.
  constexpr std::string_view kHeading =
      " Node(s) placed on [CPUExecutionProvider]. Number of nodes: ";
  const auto heading =
      std::ranges::find_if(log, [&](const auto& line) { return line.starts_with(kHeading); });
  if (heading == log.end()) return false;

  const auto other = std::find_if_not(heading + 1, log.end(), [](const std::string& line) {
    return line.starts_with("  Transpose (");
  });
  const auto transposes = other - heading - 1;
  return heading->substr(kHeading.size()) == std::to_string(transposes);
}

}  // namespace

std::unique_ptr<Piece> compile_for_provider(const Library& library, const PieceRequest& piece) {
  std::shared_ptr<Session> session;

  // The threads that a provider starts keep the affinity of the thread that made the session.
  run_within(cpus_of(piece.processor), [&] {
    SessionSettings settings{.optimise = true, .provider = &piece.processor};
    try {
      session = std::make_shared<Session>(library, piece.graph, settings);
    } catch (const RunError&) {
      settings.may_fall_back = true;
      if (!needs_cpu_only_for_layout(library, piece.graph, settings)) throw;
      session = std::make_shared<Session>(library, piece.graph, settings);
    }
  });
  return std::make_unique<SessionPiece>(session);
}

void append_provider(const Library& library, const EngineChoice& choice, int threads,
                     OrtSessionOptions* options) {
  std::map<std::string, std::string> given = choice.options;
  if (short_name(choice.device) == "xnnpack")
    given.emplace("intra_op_num_threads", std::to_string(threads));
  try {
    if (choice.library.empty()) {
      append_built_in(library, choice.device, Options(given), options);
    } else {
      append_plugin(library, choice, Options(given), options);
    }
  } catch (const RunError& error) {
    refuse("the provider {} cannot start: {} (this ONNX Runtime has {})", choice.device,
           error.what(), quoted_list(built_in_providers(library)));
  }
}

std::vector<std::string> built_in_providers(const Library& library) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api.GetAvailableProviders(&names, &count));
  std::vector<std::string> all(names, names + count);
  library.check(library.api.ReleaseAvailableProviders(names, count));
  return all;
}

}  // namespace parapipe::ort
