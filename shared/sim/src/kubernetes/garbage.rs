//! The garbage collector, which deletes objects whose owners have gone, and the finalizer of a deleted CRD.

use serde_json::{Value, json};

use crate::api::{ApiServer, Change, Kind, Object, key, text};
use crate::world::World;

pub(super) fn react(world: &mut World, change: &Change) {
    let object = &change.object;
    let suspects: Vec<_> = match change.is_gone {
        true => world.api.dependents(object).cloned().collect(),
        false => {
            Vec::from_iter(object.owners().iter().any(|it| !exists(&world.api, object, it)).then(|| object.clone()))
        }
    };
    for suspect in suspects {
        world.enqueue(format!("collect {}", suspect.uid()), move |world| collect(&mut world.api, &suspect));
    }
    if (change.is_gone && object.kind().is_custom()) || object.kind() == Kind::CustomResourceDefinition {
        world.enqueue("finalize CRDs".into(), |world| finalize_definitions(&mut world.api));
    }
}

fn exists(api: &ApiServer, dependent: &Object, owner: &Value) -> bool {
    let Some(kind) = Kind::named(text(&owner["kind"])) else { return true };
    let stored = api.get(kind, &key(dependent.namespace(), text(&owner["name"])));
    stored.is_some_and(|stored| owner["uid"] == stored.uid())
}

fn collect(api: &mut ApiServer, suspect: &Object) {
    let Some(object) = api.get(suspect.kind(), suspect.key()).filter(|it| !it.owners().is_empty()).cloned() else {
        return;
    };
    let owners: Vec<_> = object.owners().iter().filter(|owner| exists(api, &object, owner)).cloned().collect();
    match owners.is_empty() {
        true => api.remove(&object, None),
        false => api.edit(&object, |json| json["metadata"]["ownerReferences"] = owners.into()),
    }
}

fn finalize_definitions(api: &mut ApiServer) {
    for definition in Vec::from_iter(api.all(Kind::CustomResourceDefinition).filter(|it| it.is_deleting()).cloned()) {
        let Some(kind) = Kind::named(text(&definition["spec"]["names"]["kind"])) else { continue };
        let objects: Vec<_> = api.all(kind).cloned().collect();
        objects.iter().for_each(|object| api.remove(object, None));
        if objects.is_empty() {
            api.edit(&definition, |json| json["metadata"]["finalizers"] = json!([]));
        }
    }
}
