#include "backends/onnxruntime/library.h"

#include <charconv>
#include <filesystem>
#include <map>

#include "backends/onnxruntime/errors.h"
#include "backends/onnxruntime/heap_trimming.h"
#include "base/base.h"
#include "base/environment.h"
#include "base/fork.h"
#include "base/shared_library.h"

namespace parapipe::ort {
namespace {

/// The oldest API that has all that we call, that of ONNX Runtime 1.17.
constexpr uint32_t kApiVersion = 17;

/// Lets ONNX Runtime take its memory from our pool.
struct PoolAllocator : OrtAllocator {
  PoolAllocator(const OrtMemoryInfo* described_as, MemoryPool& source)
      : OrtAllocator{}, memory(described_as), pool(source) {
    version = kApiVersion;
    Alloc = [](OrtAllocator* self, size_t bytes) {
      HeapTrimming::count_allocation(bytes);
      void* block = static_cast<PoolAllocator*>(self)->pool.allocate(bytes);
      // As ONNX Runtime's own allocator does; it turns this into an error status.
      if (block == nullptr) throw std::bad_alloc();
      return block;
    };
    Free = [](OrtAllocator*, void* block) { MemoryPool::release(block); };
    Info = [](const OrtAllocator* self) { return static_cast<const PoolAllocator*>(self)->memory; };
  }

  const OrtMemoryInfo* memory;
  MemoryPool& pool;
};

struct Loaded {
  Library library;
  std::unique_ptr<PoolAllocator> allocator;
};

std::string default_path() {
  std::string chosen = environment_variable("PARAPIPE_ORT_LIBRARY");
  if (!chosen.empty()) return chosen;
  if (const Path bundled = bundled_library("libonnxruntime.so.1"); !bundled.empty()) return bundled;
  std::error_code ignored;
  return std::filesystem::exists(PARAPIPE_DEFAULT_ORT_LIBRARY, ignored)
             ? PARAPIPE_DEFAULT_ORT_LIBRARY
             : "libonnxruntime.so.1";
}

Loaded start(void* handle, const std::string& path, Resources& resources) {
  const auto entry =
      reinterpret_cast<decltype(&OrtGetApiBase)>(find_symbol(handle, "OrtGetApiBase"));
  if (entry == nullptr) refuse("{}: is not an ONNX Runtime library", path);
  const std::string version = entry()->GetVersionString();
  const OrtApi* api = entry()->GetApi(kApiVersion);
  if (api == nullptr) {
    refuse("{}: ONNX Runtime {} is too old; 1.{} or later is needed", path, version, kApiVersion);
  }
  Library library{*api, nullptr, nullptr, path, version, 0, handle, resources};
  std::from_chars(version.data() + version.find('.') + 1, version.data() + version.size(),
                  library.minor_version);
  // Errors reach the caller as exceptions, so the log would only repeat them.
  library.env = library.get<OrtEnv*>(api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "parapipe");
  library.check(api->DisableTelemetryEvents(library.env));
  library.cpu_memory =
      library.get<OrtMemoryInfo*>(api->CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  auto allocator = std::make_unique<PoolAllocator>(library.cpu_memory, resources.memory);
  // This fails if the application has registered an allocator, which then serves us too.
  api->ReleaseStatus(api->RegisterAllocator(library.env, allocator.get()));
  return {std::move(library), std::move(allocator)};
}

}  // namespace

void* Library::symbol(const std::string& name) const { return find_symbol(handle, name); }

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  throw RunError(explain_error(api.GetErrorMessage(status)));
}

std::string choose_library(std::string_view path) {
  if (path.empty()) return default_path();

  // The system's loader does not look for a bare name in the working folder.
  const bool is_in_working_folder = !contains(path, '/') && std::filesystem::exists(path);
  return (is_in_working_folder ? "./" : "") + std::string(path);
}

const Library& load_library(std::string_view path, Resources& resources) {
  static ForkSafeMutex mutex;
  static auto& loaded = *new std::map<void*, Loaded>;  // never destroyed, like the libraries
  const std::scoped_lock lock(mutex);
  const std::string chosen = choose_library(path);

  // Newer builds send telemetry unless this is set before they load.
  EngineVariable("ORT_DISABLE_TELEMETRY", "1").keep();

  void* handle = nullptr;
  try {
#if defined(__aarch64__)
    if (needs_a_newer_cpu(chosen)) {
      refuse(
          "{} uses instructions that this CPU lacks. The one in Microsoft's wheel does not: `pip "
          "install onnxruntime` puts it in onnxruntime/capi",
          chosen);
    }
#endif
    handle = open_library(chosen);
  } catch (const InputError& error) {
    refuse(
        "cannot load ONNX Runtime: {}; name its library with --ort-library or PARAPIPE_ORT_LIBRARY",
        error.what());
  }
  if (!loaded.contains(handle)) loaded.emplace(handle, start(handle, chosen, resources));
  return loaded.at(handle).library;
}

}  // namespace parapipe::ort
