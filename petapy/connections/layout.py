"""The part that says which post neurons the patch of each pre neuron covers."""

from functools import cached_property

from petapy.connections.base import Connection
from petapy.connections.parts import ConnectionPart
from petapy.core.schema import REQUIRED, Derived, Flag, Integer, Reference
from petapy.ir.delivery import TapAxis
from petapy.weights.geometry import PatchGeometry

FOLLOWS = "Follows from the original. If given, it must agree."


def _whole_post(axis: int) -> Derived:
    def size(connection: Connection) -> int:
        return connection.post.size[axis] if connection.pre.broadcastFlag else 1

    return Derived("1, or from a broadcast layer the post layer's size", size)


def placed_axes(geometry: PatchGeometry, pre: tuple[int, int], post: tuple[int, int]) -> dict[str, TapAxis]:
    """The y and x of an op from a view of the pre layer to one of the post layer, given their origins."""
    return {"y": geometry.y.taps.shifted(pre[0], post[0]), "x": geometry.x.taps.shifted(pre[1], post[1])}


class PatchLayout(ConnectionPart):
    """The geometry of patches, with or without weights."""

    nxp = Integer(_whole_post(1), "Patch width, in post neurons.", at_least=1)
    nyp = Integer(_whole_post(0), "Patch height, in post neurons.", at_least=1)
    nfp = Integer(-1, "Must be the post layer's nf. Negative means that.")
    updateGSynFromPostPerspective = Flag(False, "Changes only stochastic delivery and sparse max pooling.")

    geometry_kind = PatchGeometry

    @cached_property
    def geometry(self) -> PatchGeometry:
        """With the patches of this rank's pre neurons."""
        geometry, (rows, columns) = self.whole_geometry(), self.owner.pre.extent.block[1:]
        geometry.block = range(rows.start, rows.stop), range(columns.start, columns.stop)
        return geometry

    def whole_geometry(self) -> PatchGeometry:
        pre, post = self.owner.pre, self.owner.post
        if pre.broadcastFlag and (self.nyp, self.nxp) != post.size[:2]:
            raise self.mistake(f"from a broadcast layer, a patch must cover all of {post.name}", "nxp")
        if post.broadcastFlag and (self.nyp, self.nxp) != (1, 1):
            raise self.mistake("onto a broadcast layer, nxp and nyp must be 1", "nxp")
        try:
            return self.geometry_kind(pre.size, post.size, self.nxp, self.nyp)
        except ValueError as error:
            is_legal_in_x = not self.geometry_kind.axis_kind(pre.size[1], post.size[1], self.nxp).objection(
                "nxp"
            )
            raise self.mistake(str(error), "nyp" if is_legal_in_x else "nxp") from None

    def link(self) -> None:
        post = self.owner.post
        if self.nfp >= 0 and self.nfp != post.nf:
            self.report(f"nfp is {self.nfp}, but must be the nf of {post.name}, {post.nf}", "nfp")
        self.owner.pre.published.require_margin(self.geometry.margin)

    def allocate(self) -> None:
        self.geometry.grow_halos(self.owner.pre.published.margin, self.owner.post.published.margin)


class FollowedLayout(PatchLayout):
    """The geometry of the owner's `original`, turned round if the owner `is_transposed`."""

    originalConnName = Reference(REQUIRED, "The connection that this one follows.", to="connections")
    nxp = Integer(None, FOLLOWS)
    nyp = Integer(None, FOLLOWS)

    def whole_geometry(self) -> PatchGeometry:
        owner, original = self.owner, self.owner.original
        counterparts = (original.post, original.pre) if owner.is_transposed else (original.pre, original.post)
        for mine, theirs in zip((owner.pre, owner.post), counterparts, strict=True):
            if mine.size_text != theirs.size_text:
                raise self.mistake(
                    f"{mine.name} is {mine.size_text}, but must have the shape of {theirs.name}, {theirs.size_text}"
                )
        model = original.geometry
        if not owner.is_transposed:
            return type(model)(model.pre_shape, model.post_shape, model.nxp, model.nyp)
        try:
            return PatchGeometry(model.pre_shape, model.post_shape, model.nxp, model.nyp).transposed()
        except ValueError as error:
            raise self.mistake(f"{original.name} cannot be transposed: {error}", "originalConnName") from None

    def followed(self) -> dict[str, int]:
        """The parameters that come from the original."""
        return {"nxp": self.geometry.nxp, "nyp": self.geometry.nyp}

    def link(self) -> None:
        super().link()
        for parameter, value in self.followed().items():
            if getattr(self, parameter) not in (None, value):
                self.report(
                    f"{parameter} must be {int(value)}, as the original implies, or be left out", parameter
                )
