#include "compiler/forms.h"

namespace parapipe {
namespace {

constexpr Form kPortable;

/// Whether a portable piece at `reader` can take what one at `producer` made, without a conversion.
bool passes_working_form(const Site& producer, const Site& reader) {
  const Abilities& abilities = producer.abilities;
  if (!abilities.keeps_working_form || producer.processor.engine != reader.processor.engine) {
    return false;
  }
  return abilities.working_form.memory == Memory::kHost ||
         producer.processor.name == reader.processor.name;
}

/// An optimised piece holds its conversions as nodes, and has them only where another engine or the
/// caller is on the other side. So only portable pieces are listed.
void list_conversions(const LoweredTasks& lane, const std::vector<Site>& sites, Forms& forms) {
  for (int p = 0; p < isize(lane.pieces); ++p) {
    const LoweredPiece& piece = lane.pieces[p];
    if (piece.is_optimised || piece.is_host_join) continue;

    const Form working = sites[p].abilities.working_form;
    for (int i = 0; i < isize(piece.inputs); ++i) {
      const Form given = forms.of_inputs[p][i];
      if (given != working)
        forms.conversions.push_back({piece.inputs[i], piece.task, given, working});
    }
    for (const Source& output : piece.outputs()) {
      for (const Form wanted : forms.of_outputs.at(output)) {
        if (wanted != working) forms.conversions.push_back({output, piece.task, working, wanted});
      }
    }
  }
}

}  // namespace

Forms choose_forms(const LoweredTasks& lane, const std::vector<Site>& sites) {
  std::map<Source, int> producers;
  for (int p = 0; p < isize(lane.pieces); ++p) {
    for (const Source& output : lane.pieces[p].outputs()) producers[output] = p;
  }

  const auto form_for = [&](const Source& input, int reader) -> Form {
    if (const auto layout = lane.layouts.find(input); layout != lane.layouts.end()) {
      return {layout->second, Memory::kHost};
    }
    const auto producer = producers.find(input);
    if (producer == producers.end() || lane.pieces[producer->second].is_optimised) return kPortable;

    const Site& made_at = sites[producer->second];
    return passes_working_form(made_at, sites[reader]) ? made_at.abilities.working_form : kPortable;
  };

  Forms forms;
  for (int p = 0; p < isize(lane.pieces); ++p) {
    std::vector<Form>& inputs = forms.of_inputs.emplace_back();
    for (const Source& input : lane.pieces[p].inputs) {
      inputs.push_back(form_for(input, p));
      intern(forms.of_outputs[input], inputs.back());
    }
  }

  // The caller reads the model's outputs. A value that no piece reads is part of a joined buffer.
  for (const Source& output : lane.outputs) intern(forms.of_outputs[output], kPortable);
  for (const auto& [output, piece] : producers) {
    std::vector<Form>& wanted = forms.of_outputs[output];
    if (!wanted.empty()) continue;
    const auto layout = lane.layouts.find(output);
    wanted.push_back({layout == lane.layouts.end() ? Layout::kRowMajor : layout->second});
  }

  list_conversions(lane, sites, forms);
  return forms;
}

}  // namespace parapipe
