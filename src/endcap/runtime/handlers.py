"""Serve each tenant's object as one gRPC service, with access checks, deadlines, status codes and metrics.

A method takes the request, or an async iterator of them. It may be a coroutine or an async generator, or a
plain function or generator, which then runs in a thread so that it cannot block the event loop.
"""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from math import inf
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Histogram

from endcap.errors import Cancelled, EndcapError, InvalidInput, Overloaded
from endcap.runtime import logs
from endcap.runtime.channels import CODES, Code
from endcap.runtime.guard import Caller, Guard, role_of
from endcap.runtime.logs import log
from endcap.runtime.tenants import Tenant

_DEADLINE = 60
BUCKETS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128, 0.25, 0.5, 1, 2, 5, 15, 60)
_SECONDS = Histogram("endcap_rpc_seconds", "Time spent on calls.", ["tenant", "method", "code"], buckets=BUCKETS)
_seconds = cache(_SECONDS.labels)


@dataclass(slots=True)
class _Call:
    deadline: float


_call: ContextVar[_Call] = ContextVar("call")


def time_left() -> float:
    """Seconds until the current call's deadline."""
    return max(0.0, _call.get().deadline - time.monotonic())


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Give one request of a stream a deadline of its own."""
    outer = _call.set(_Call(time.monotonic() + min(seconds, time_left())))
    try:
        yield
    finally:
        _call.reset(outer)


def while_wanted(activity: str, done: float) -> None:
    """A `Progress` that stops long work once its call has ended."""
    if not time_left():
        raise Cancelled("the caller has gone")


async def abort(context: Any, error: EndcapError) -> None:
    await _abort(context, _code(error), str(error))


class Dispatcher(grpc.GenericRpcHandler):
    """Picks a call's handler from its headers, so a refused call's request is never read."""

    def __init__(self, service: ServiceDescriptor, tenants: Mapping[str, Tenant], guard: Guard) -> None:
        self._methods = {f"/{service.full_name}/{each.name}": (each, role_of(each)) for each in service.methods}
        self._tenants, self._guard = tenants, guard
        self._handler = lru_cache(maxsize=4096)(self._new_handler)

    def service(self, handler_call_details: Any) -> Any:
        if not (found := self._methods.get(handler_call_details.method)):
            return None
        method, role = found
        try:
            caller = self._guard.admit(role, handler_call_details.invocation_metadata)
        except EndcapError as error:
            return _refusal("", method, error)
        if not method.client_streaming and (rate := self._tenants[caller.tenant].rates.get(role)):
            try:
                rate.take()
            except Overloaded as error:
                return _refusal(caller.tenant, method, error)
        return self._handler(method, caller)

    def _new_handler(self, method: MethodDescriptor, caller: Caller) -> Any:
        tenant, request_type = self._tenants[caller.tenant], GetMessageClass(method.input_type)
        function, rate = getattr(tenant.service, method.name), tenant.rates.get(caller.role)
        call: Any = function if inspect.iscoroutinefunction(function) else partial(asyncio.to_thread, function)

        def parse(content: bytes) -> Any:
            try:
                return request_type.FromString(content)
            except DecodeError:
                raise InvalidInput(f"the request is not a valid {method.input_type.name}") from None

        async def each_of(requests: AsyncIterator[bytes]) -> AsyncIterator[Any]:
            async for request in requests:
                if rate:
                    rate.take()
                yield parse(request)

        async def unary(request: bytes, context: Any) -> Any:
            return (await call(parse(request))).SerializeToString()

        async def streaming(request: Any, context: Any) -> None:
            responses = function(each_of(request) if method.client_streaming else parse(request))
            async for response in responses if inspect.isasyncgen(responses) else _in_thread(responses):
                await context.write(response.SerializeToString())

        if method.client_streaming:
            return grpc.stream_stream_rpc_method_handler(self._observed(streaming, method.name, caller, inf))
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._observed(streaming, method.name, caller, inf))
        limit = tenant.service.deadlines.get(method.name, _DEADLINE)
        return grpc.unary_unary_rpc_method_handler(self._observed(unary, method.name, caller, limit))

    def _observed(self, work: Callable[[Any, Any], Awaitable[Any]], method: str, caller: Caller, limit: float) -> Any:
        """`limit` bounds a call that comes with no deadline, or with a later one."""
        guard = self._guard

        async def observed(request: Any, context: Any) -> Any:
            seconds = min(limit, context.time_remaining() or limit)
            start, code, timeout = time.monotonic(), "CANCELLED", asyncio.timeout(seconds if seconds < inf else None)
            _call.set(call := _Call(start + seconds))
            logs.tenant.set(caller.tenant)
            guard.running[timeout] = caller
            try:
                guard.check(caller)  # the request may have come long after its headers
                async with timeout:
                    response = await work(request, context)
                code = "OK"
                return response
            except Exception as error:
                if context.cancelled():
                    return None
                status, message = self._outcome(error, method, caller)
                code = status.name
            finally:
                call.deadline = 0
                del guard.running[timeout]
                _seconds(caller.tenant, method, code).observe(time.monotonic() - start)
            return await _abort(context, status, message)

        return observed

    def _outcome(self, error: Exception, method: str, caller: Caller) -> tuple[grpc.StatusCode, str]:
        if isinstance(error, TimeoutError):
            try:
                self._guard.check(caller)
                return Code.DEADLINE_EXCEEDED, f"{method} did not finish in time"
            except EndcapError as revoked:
                error = revoked
        if isinstance(error, EndcapError):
            return _code(error), str(error)
        log.exception("a call failed", method=method)
        return Code.INTERNAL, "an internal error: see the service's log"


def _refusal(tenant: str, method: MethodDescriptor, error: EndcapError) -> Any:
    code, message = _code(error), str(error)
    _seconds(tenant, method.name, code.name).observe(0)

    async def refuse(requests: Any, context: Any) -> None:
        await _abort(context, code, message)

    return grpc.stream_stream_rpc_method_handler(refuse)


def _code(error: EndcapError) -> grpc.StatusCode:
    return CODES.get(type(error), Code.INTERNAL)


async def _abort(context: Any, code: grpc.StatusCode, message: str) -> None:
    await context.abort(code, message[:1000], (("endcap-error", "1"),))


async def _in_thread(items: Iterator[Any]) -> AsyncIterator[Any]:
    while (item := await asyncio.to_thread(next, items, None)) is not None:
        yield item
