#include "plan/soc.h"

#include "plan/shared_fields.h"

namespace parapipe {

Soc read_soc(const JsonValue& document) {
  document.require_format("parapipe-soc", 1);
  document.allow_only({"format", "version", "name", "processors"});
  return {document.text_or("name", ""), read_processors(document["processors"]),
          document["processors"].items()};
}

}  // namespace parapipe
