"""Templates, and the images that they start from."""

import base64
import builtins
import itertools
import math
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping, Sequence

from .. import types as t
from .._core import archive, local
from .._core.context import Offer, offers
from .._core.local import LocalPath
from .._core.modes import Mode, Resource, call
from .._core.session import encode, given, route
from ..errors import NuminousError, from_detail, invalid


async def _lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line


class Templates(Resource[Mode]):
    @call
    async def pack(
        self,
        name: str,
        *,
        image: str | None = None,
        dockerfile: str | None = None,
        context: LocalPath | None = None,
        warm_cmd: str | None = None,
        target: str | None = None,
        build_args: Mapping[str, str] | None = None,
        secrets: Mapping[str, bytes] | None = None,
        no_cache: bool = False,
        vcpu: int | None = None,
        mem_gib: float | None = None,
        plane: str | None = None,
        run_mode: str | None = None,
        exact_checkpoints: bool | None = None,
        egress: str | None = None,
        allow: Sequence[str] | None = None,
        on_log: Callable[[str], object] | None = None,
    ) -> t.Template:
        """Makes a template of an image, or of a Dockerfile's text and a local directory of any size.

        What `warm_cmd` leaves running is running in every copy. `on_log` gets the build's log as it is written.
        """
        if (image is None) == (dockerfile is None) or (image is not None and context is not None):
            raise invalid("give either an image, or a dockerfile and perhaps its context")
        source = given(
            type="dockerfile" if image is None else "image",
            image=image,
            dockerfile=dockerfile,
            warm_cmd=warm_cmd,
            target=target,
            build_args=build_args,
            secrets_b64={key: base64.b64encode(value).decode() for key, value in secrets.items()} if secrets else None,
            no_cache=no_cache,
        )
        request = given(name=name, source=source, vcpu=vcpu, mem_gib=mem_gib, network=given(egress=egress, allow=allow) or None)
        request |= given(plane=plane, run_mode=run_mode, exact_checkpoints=exact_checkpoints)
        if context is None:
            return await self._build(request, (), on_log)

        async def send(offer: Offer) -> t.Template:
            tar = () if offer.files is None else archive.pack(offer.files)
            return await self._build(request | {"source": source | given(kept_context=offer.kept)}, tar, on_log)

        *shorter, whole = await self._api.runtime.offload(lambda: offers(context, whole=no_cache))
        for offer in shorter:
            try:
                return await send(offer)
            except NuminousError as e:
                if e.cause != "state":  # the server lacks that version
                    raise
        return await send(whole)

    async def _build(self, request: object, tar: Iterable[bytes], on_log: Callable[[str], object] | None) -> t.Template:
        body = local.pull(self._api.runtime, itertools.chain([encode(request) + b"\n"], tar))
        with await self._api.open("POST", "/templates/build", body, waits=math.inf) as response:
            async for line in _lines(response):
                event: t.BuildEvent = self._api.decode(line)
                if "error" in event:
                    raise from_detail(event["error"], 502 if event["error"]["cause"].startswith("provider_") else 400)
                if "template" in event:
                    return event["template"]
                if on_log:
                    on_log(event.get("log", ""))
        raise NuminousError(
            "provider_infra", "the build's log broke off; build again, and finished steps come from the cache", 502
        )

    @call
    async def get(self, template_id: str) -> t.Template:
        """Returns a template by id, or the newest ready one of a name."""
        return await self._api.get(route("/templates/{}", template_id))

    @call
    async def list(self, *, include_retired: bool = False) -> builtins.list[t.Template]:
        """Lists the org's templates."""
        return await self._api.get("/templates", include_retired=include_retired)

    @call
    async def retire(self, template_id: str) -> t.Template:
        """Retires a template that has no live sandboxes."""
        return await self._api.delete(route("/templates/{}", template_id))

    @call
    async def manifest(self, template_id: str) -> t.TemplateManifest:
        """Returns its OS, packages and binaries."""
        return await self._api.get(route("/templates/{}/manifest", template_id))

    @call
    async def manifest_diff(self, template_id: str, against: str) -> t.ManifestDiff:
        """Returns how two manifests differ."""
        return await self._api.get(route("/templates/{}/manifest/diff", template_id), against=against)

    @call
    async def build_cache(self) -> builtins.list[t.BuildCacheEntry]:
        """Lists what the org's builds keep for later ones."""
        return await self._api.items("/build-cache")

    @call
    async def prune_build_cache(self) -> t.BuildCachePruned:
        """Empties the org's build cache."""
        return await self._api.delete("/build-cache")


class Images(Resource[Mode]):
    @call
    async def upload(self, name: str, tarball: LocalPath) -> t.Image:
        """Imports a `docker save`, OCI or root filesystem tarball. The name then works wherever an image is named."""
        with open(tarball, "rb") as file:
            body = local.pull(self._api.runtime, local.chunks(file))
            return await self._api.call("PUT", "/images", body, query={"name": name}, waits=math.inf)

    @call
    async def list(self) -> builtins.list[t.Image]:
        """Lists the org's images."""
        return await self._api.items("/images")

    @call
    async def remove(self, name: str) -> t.Image:
        """Forgets an image. What was made of it is unaffected."""
        return await self._api.delete("/images", name=name)


class Registries(Resource[Mode]):
    @call
    async def login(self, host: str, username: str, password: str) -> t.Registry:
        """Stores the org's login for a registry."""
        return await self._api.call("PUT", route("/registries/{}", host), {"username": username, "password": password})

    @call
    async def logout(self, host: str) -> t.Registry:
        """Forgets it."""
        return await self._api.delete(route("/registries/{}", host))

    @call
    async def list(self) -> builtins.list[t.Registry]:
        """Lists the registries that the org has a login for."""
        return await self._api.items("/registries")
