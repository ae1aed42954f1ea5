// Chooses the form of every value between two pieces: its layout, and the memory that holds it.
//
// A value stays in its producer's working form for the readers that can take it so, and is made
// portable for all others. Each conversion that this leaves is one that the cost model charges. One
// between two processors is part of their link, and one between two tasks of the same processor is
// that processor's round trip.
#pragma once

#include <map>
#include <vector>

#include "compiler/lowering.h"
#include "compiler/program.h"

namespace parapipe {

/// Where one piece runs.
struct Site {
  Processor processor;
  Abilities abilities;
};

struct Forms {
  /// By piece and input, the form in which it arrives.
  std::vector<std::vector<Form>> of_inputs;

  /// For every output of a piece, all the forms in which it is wanted.
  std::map<Source, std::vector<Form>> of_outputs;

  std::vector<Conversion> conversions;
};

/// `lane` holds all of a lane's tasks, and `sites` has an entry for each of its pieces.
Forms choose_forms(const LoweredTasks& lane, const std::vector<Site>& sites);

}  // namespace parapipe
