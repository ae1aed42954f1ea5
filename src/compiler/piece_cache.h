// Lowered tasks in the disk cache, and their weights in memory.
//
// The plans of one model differ in their graphs, which are small, and agree in most of their
// weights, which are large. So each large weight is an entry of its own, under the digest of its
// bytes, and all plans share it on disk and in memory. A weight that the optimiser left as it was
// is not stored at all, since the user's model has it.
#pragma once

#include <map>
#include <optional>

#include "backends/resources.h"
#include "compiler/lowering.h"

namespace parapipe {

/// The cache as one model sees it. Not thread safe.
class PieceCache {
 public:
  /// Reads all of the model's weights once, to take their digests.
  PieceCache(const Model& model, Resources& resources);

  /// Covers the model's graph, its outputs and the values of its weights. The plan's fingerprint
  /// would not do, because it leaves out the weights' values and the nodes' attributes.
  const Digest& model_digest() const { return model_digest_; }

  /// Nothing if the entry, or any of its weights, is missing or damaged.
  std::optional<LoweredTasks> load(const Digest& key) const;

  /// Also replaces each of the pieces' weights by the one copy that the process holds of it.
  void store(const Digest& key, LoweredTasks& lowered) const;

 private:
  /// Null unless the model has a weight with these bytes.
  std::shared_ptr<void> models_own(const Digest& digest) const;

  Resources& resources_;
  std::map<Digest, Tensor> model_weights_;
  Digest model_digest_;
};

}  // namespace parapipe
