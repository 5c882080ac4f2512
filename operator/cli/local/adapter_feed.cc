#include "operator/cli/local/adapter_feed.h"

#include <cstdlib>

#include "common/files.h"
#include "operator/render/adapters.h"
#include "operator/render/render.h"

namespace tandem::cli {
namespace {

render::Rendering RenderWithoutAdapters(api::PDDeployment deployment) {
  deployment.spec.model.adapters.clear();
  return render::Render(deployment, {});
}

}  // namespace

AdapterFeed::AdapterFeed(const api::PDDeployment& running, const ManifestFile& file,
                         Console& console)
    : running_(running),
      file_(file),
      console_(console),
      order_(render::AdapterOrder(running.spec.model.adapters)),
      read_stamp_(file.stamp) {}

bool AdapterFeed::Look() {
  const std::string stamp = file_.stamp.empty() ? "" : FileStamp(file_.path);
  // An editor may be in the middle of saving it.
  if (std::exchange(seen_stamp_, stamp) != stamp || stamp.empty() || stamp == read_stamp_) {
    return false;
  }
  read_stamp_ = stamp;
  const Result<api::PDDeployment> edited = file_.read();
  if (!edited.ok()) {
    console_.Print(edited.error().message + "\nThe edit is left out, and serving goes on.\n");
    return false;
  }
  const render::Rendering before = RenderWithoutAdapters(running_);
  const render::Rendering after = RenderWithoutAdapters(*edited);
  if (before.revision != after.revision) {
    console_.Print("Note: the edit changes the revision, so all of it needs a new tandem up\n");
    return false;
  }
  if (render::AllObjects(before) != render::AllObjects(after)) {
    console_.Print("Note: only model.adapters takes effect now; the rest needs a new tandem up\n");
  }
  const std::string order = render::AdapterOrder(edited->spec.model.adapters);
  if (std::exchange(order_, order) == order) {
    return false;
  }
  console_.Print("Changing the adapters\n");
  return true;
}

std::string LocalAdapterFolder(const api::Model& model) {
  if (model.source != api::ModelSource::kHub) {
    return model.location;
  }
  // As tandem-model has it.
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0') {
    return std::string(cache) + "/tandem";
  }
  const char* home = std::getenv("HOME");
  return std::string(home == nullptr ? "" : home) + "/.cache/tandem";
}

}  // namespace tandem::cli
