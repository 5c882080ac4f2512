#include "operator/api/placement.h"

#include "operator/api/names.h"

namespace tandem::api {

Placement ReadPlacement(Fields fields) {
  Placement placement;
  if (fields.Choice("gang", {"None", "Volcano"}) == "Volcano") {
    placement.gang = Gang::kVolcano;
  }
  placement.topology_key = fields.Text("topologyKey", 317).value_or("");
  if (!placement.topology_key.empty() && !IsQualifiedName(placement.topology_key)) {
    fields.Fail("topologyKey", Quote(placement.topology_key) +
                                   " is not the key of a label; write NAME or example.com/NAME");
  }
  fields.RefuseUnknown();
  return placement;
}

}  // namespace tandem::api
