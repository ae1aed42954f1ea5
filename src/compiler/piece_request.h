// What a backend is handed to compile one piece.
#pragma once

#include "backends/backend.h"
#include "compiler/forms.h"
#include "compiler/lowering.h"

namespace parapipe {

/// The request for the piece at `position`, with a digest of all that decides the result.
PieceRequest request_for(const LoweredTasks& lowered, int position, const Site& site,
                         const Forms& forms);

}  // namespace parapipe
