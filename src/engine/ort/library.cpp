#include "engine/ort/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "engine/memory_pool.h"
#include "support/base.h"
#include "support/text.h"

namespace parapipe::ort {
namespace {

/// The oldest API that has all that we call, that of ONNX Runtime 1.17.
constexpr uint32_t kApiVersion = 17;

/// Lets ONNX Runtime take its memory from our pool.
struct PoolAllocator : OrtAllocator {
  explicit PoolAllocator(const OrtMemoryInfo* described_as) : OrtAllocator{}, memory(described_as) {
    version = kApiVersion;
    Alloc = [](OrtAllocator*, size_t bytes) {
      void* block = memory_pool::allocate(bytes);
      // As ONNX Runtime's own allocator does; it turns this into an error status.
      if (block == nullptr) throw std::bad_alloc();
      return block;
    };
    Free = [](OrtAllocator*, void* block) { memory_pool::release(block); };
    Info = [](const OrtAllocator* self) { return static_cast<const PoolAllocator*>(self)->memory; };
  }

  const OrtMemoryInfo* memory;
};

struct Loaded {
  Library library;
  std::unique_ptr<PoolAllocator> allocator;
};

std::string default_path() {
  const char* chosen = std::getenv("PARAPIPE_ORT_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code ignored;
  return std::filesystem::exists(PARAPIPE_DEFAULT_ORT_LIBRARY, ignored)
             ? PARAPIPE_DEFAULT_ORT_LIBRARY
             : "libonnxruntime.so.1";
}

Loaded start(void* handle, const std::string& path) {
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(handle, "OrtGetApiBase"));
  if (entry == nullptr) refuse("{}: is not an ONNX Runtime library", path);
  const std::string version = entry()->GetVersionString();
  const OrtApi* api = entry()->GetApi(kApiVersion);
  if (api == nullptr) {
    refuse("{}: ONNX Runtime {} is too old; 1.{} or later is needed", path, version, kApiVersion);
  }
  Library library{*api, nullptr, nullptr, path, version};
  // Errors reach the caller as exceptions, so the log would only repeat them.
  library.env = library.get<OrtEnv*>(api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "parapipe");
  library.check(api->DisableTelemetryEvents(library.env));
  library.cpu_memory =
      library.get<OrtMemoryInfo*>(api->CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  auto allocator = std::make_unique<PoolAllocator>(library.cpu_memory);
  // This fails if the application has registered an allocator, which then serves us too.
  api->ReleaseStatus(api->RegisterAllocator(library.env, allocator.get()));
  return {std::move(library), std::move(allocator)};
}

}  // namespace

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  std::string message = valid_utf8(api.GetErrorMessage(status));
  api.ReleaseStatus(status);
  std::ranges::replace(message, '\n', ' ');
  message.erase(message.find_last_not_of(' ') + 1);
  throw RunError(message);
}

const Library& load_library(std::string_view path) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<void*, Loaded>;  // never destroyed, like the libraries
  const std::scoped_lock lock(mutex);
  std::string chosen = path.empty() ? default_path() : std::string(path);
  if (!contains(chosen, '/') && std::filesystem::exists(chosen) && !path.empty()) {
    chosen = "./" + chosen;
  }
  if (loaded.empty()) ::setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  void* handle = ::dlopen(chosen.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    refuse(
        "cannot load ONNX Runtime: {}; name its library with --ort-library or "
        "PARAPIPE_ORT_LIBRARY",
        ::dlerror());
  }
  if (!loaded.contains(handle)) loaded.emplace(handle, start(handle, chosen));
  return loaded.at(handle).library;
}

}  // namespace parapipe::ort
