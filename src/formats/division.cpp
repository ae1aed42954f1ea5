#include "formats/division.h"

#include "base/base.h"

namespace parapipe {

Span Reach::of(Span made, int64_t step) const {
  const int64_t first_step = made.from / step;
  const int64_t end_step = (made.to + step - 1) / step;
  const int64_t from = std::clamp<int64_t>(first_step * stride - before, 0, size - 1);
  const int64_t to = std::clamp<int64_t>(end_step * stride + after, from + 1, size);
  return {from, to};
}

const Division* Divisibility::along(int axis) const {
  const auto found = std::ranges::find(ways, axis, &Division::axis);
  return found == ways.end() ? nullptr : &*found;
}

std::vector<Share> shares_of(const Split& split, Span needed, int own) {
  const Span own_span = own != kNone && own < isize(split.parts) ? split.parts[own].span : Span{};
  std::vector<Share> shares;
  for (int64_t at = needed.from; at < needed.to; at = shares.back().span.to) {
    const auto holds = [at](Span span) { return span.from <= at && at < span.to; };
    const auto first = std::ranges::find_if(split.parts, holds, &Part::span);
    ensure(first != split.parts.end(), "the parts cover the result");
    const int part = holds(own_span) ? own : static_cast<int>(first - split.parts.begin());

    // Stay with this part as far as it goes, but change to the reader's own part where that begins.
    int64_t to = std::min(needed.to, split.parts[part].span.to);
    if (own_span.from > at) to = std::min(to, own_span.from);
    shares.push_back({part, {at, to}});
  }
  return shares;
}

}  // namespace parapipe
