// From a model and a lane of a plan to a program that the runtime can run. README.md in this folder
// walks through the passes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/registry.h"
#include "compiler/forms.h"
#include "compiler/kept_pieces.h"
#include "compiler/lowering.h"
#include "compiler/piece_cache.h"
#include "compiler/program.h"
#include "formats/plan.h"

namespace parapipe {

class LaneModel;

/// Compiles lanes of one model, and answers the questions about it that need an engine. It holds
/// the model's weights, and its programs do not need it once they are made. Not thread safe.
class Compiler {
 public:
  /// Throws InputError if the reference backend's engine is missing.
  Compiler(Model model, Backends& backends, Resources& resources);

  /// A compiler with the same backends and the same kept pieces, for another model.
  Compiler for_model(Model model) const;

  const Model& model() const { return model_; }

  /// Covers the model's graph and the values of its weights.
  const Digest& model_digest() { return cache().model_digest(); }

  /// The reference backend, at work on this model.
  Inspector& inspector() { return *inspector_; }

  Abilities abilities(const EngineChoice& engine) const { return backends_.abilities(engine); }

  /// As Backend::channel_block(). Throws InputError if the engine does not start.
  int channel_block(const EngineChoice& engine) const {
    return backends_.find(engine.name).channel_block(engine);
  }

  /// Says that many plans will be loaded at the same time. See CompileRequest::has_sibling_plans.
  /// From then on, the pieces of engines that compile slowly are kept.
  void expect_many_plans();

  /// How long those engines are expected to take for a new piece of so many nodes, for these
  /// operators as one piece, or for a lane's pieces, and how long they have taken so far. A piece
  /// that is kept takes no time.
  double slow_compiling_ms(int nodes, const Processor& processor) const;
  double slow_compiling_ms(const std::vector<int>& operators, const Processor& processor) const;
  double slow_compiling_ms(const Lane& lane, const std::vector<Processor>& processors) const;
  double spent_on_slow_compiling_ms() const { return kept_ ? kept_->spent_ms() : 0; }

  /// Frees the kept pieces that no plan holds. Returns whether there were any.
  bool release_kept_pieces();

  /// The lane must be valid for the model. Throws InputError, naming the task, if an engine is
  /// missing or refuses a task, or if the model is not valid. `lane_number` is its position in
  /// the plan, which decides the seeds of random nodes.
  Program compile(const Lane& lane, const std::vector<Processor>& processors, int lane_number = 0);

  /// Lets go of the latest lowerings, whose weights may be all that is left of an unloaded plan.
  void forget_lowerings() { latest_.clear(); }

  /// Why the processor cannot run these operators as one task; empty if it can. Throws InputError
  /// if its engine does not start.
  std::string why_not(const std::vector<int>& operators, const Processor& processor);

  /// The same for each operator as a task of its own. It is quick only for an engine that takes
  /// layers.
  std::vector<std::string> why_not_each(const Processor& processor);

  /// As Backend::time_operators, for the uncut model on this processor.
  std::optional<std::vector<double>> time_operators(const Processor& processor, const Frame& frame,
                                                    const Deadline& deadline);

  /// What the sizes of the model's inputs alone say of the sizes of its tensors. Splits need it.
  std::shared_ptr<const FixedTypes> fixed_types();

 private:
  friend class LaneModel;

  LoweredTasks lower_lane(const Lane& lane, const std::vector<Processor>& processors);
  LoweredTasks lower_tasks(LaneModel& source, const std::vector<bool>& is_own,
                           const EngineChoice& engine, const Digest& key);
  std::vector<std::string> refusals(const Lane& lane, const std::vector<bool>& is_asked,
                                    const Processor& processor);
  Digest lowering_key(const LaneModel& source, const std::vector<bool>& is_own,
                      const EngineChoice& engine);
  Digest build_digest(const EngineChoice& engine);
  EngineChoice reference_engine() const;
  std::vector<Site> sites_of(const LoweredTasks& lowered, const Lane& lane,
                             const std::vector<Processor>& processors) const;
  Pieces compile_pieces(const CompileRequest& request);
  void note_kept(const std::vector<int>& operators, const Processor& processor);
  PieceCache& cache();

  Model model_;
  Backends& backends_;
  Resources& resources_;
  std::unique_ptr<Inspector> inspector_;
  bool expects_many_plans_ = false;

  /// Null unless many plans are expected. The set has the processor and the sorted operators of
  /// each task without parts whose piece is kept.
  std::shared_ptr<KeptPieces> kept_;
  std::set<std::pair<std::string, std::vector<int>>> kept_tasks_;

  // Each of these is worked out when it is first needed.
  std::optional<PieceCache> cache_;
  std::optional<TypeProtos> port_types_;
  std::map<EngineChoice, Digest> build_digests_;

  /// For each engine, its latest lowering and the key of that. Replicas need the same one again,
  /// even if the disk cache is off.
  std::map<EngineChoice, std::pair<Digest, LoweredTasks>> latest_;
};

}  // namespace parapipe
