"""Serve an object's methods as a gRPC service, with deadlines, status codes and metrics.

A method takes the request, or an async iterator of them. It may be a coroutine or an async generator, or a
plain function or generator, which then runs in a thread so that it cannot block the event loop.
"""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Histogram

from endcap.errors import Cancelled, EndcapError, InvalidInput
from endcap.runtime.channels import CODES, Code
from endcap.runtime.logs import log

_DEADLINE = 60
_BUCKETS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128, 0.25, 0.5, 1, 2, 5, 15, 60)
_SECONDS = Histogram("endcap_rpc_seconds", "Time spent on calls.", ["method", "code"], buckets=_BUCKETS)


@dataclass
class _Call:
    deadline: float


_call: ContextVar[_Call] = ContextVar("call")


def time_left() -> float:
    """Seconds until the current call's deadline."""
    return max(0.0, _call.get().deadline - time.monotonic())


def while_wanted(activity: str, done: float) -> None:
    """A `Progress` that stops long work once its call has ended."""
    if not time_left():
        raise Cancelled("the caller has gone")


def handler_for(servicer: object, service: ServiceDescriptor, deadlines: Mapping[str, float]) -> grpc.GenericRpcHandler:
    """`deadlines` bound a unary call that comes with none, or with a later one."""
    methods = {
        method.name: _handler(getattr(servicer, method.name), method, deadlines.get(method.name, _DEADLINE))
        for method in service.methods
    }
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _handler(function: Callable[..., Any], method: MethodDescriptor, limit: float) -> Any:
    request_type = GetMessageClass(method.input_type)
    call = function if inspect.iscoroutinefunction(function) else partial(asyncio.to_thread, function)

    def parse(content: bytes) -> Any:
        try:
            return request_type.FromString(content)
        except DecodeError:
            raise InvalidInput(f"the request is not a valid {method.input_type.name}") from None

    async def unary(request: bytes, context: Any) -> Any:
        async with _observed(method.name, context, min(limit, context.time_remaining() or limit)):
            return (await call(parse(request))).SerializeToString()

    async def streaming(request: Any, context: Any) -> None:
        async with _observed(method.name, context, context.time_remaining()):
            responses = function((parse(each) async for each in request) if method.client_streaming else parse(request))
            async for response in responses if inspect.isasyncgen(responses) else _in_thread(responses):
                await context.write(response.SerializeToString())

    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(streaming)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming)
    return grpc.unary_unary_rpc_method_handler(unary)


@asynccontextmanager
async def _observed(method: str, context: Any, seconds: float | None) -> AsyncIterator[None]:
    start, code, message = time.monotonic(), Code.CANCELLED, ""
    _call.set(call := _Call(start + (seconds or float("inf"))))
    try:
        async with asyncio.timeout(seconds):
            yield
        code = Code.OK
    except EndcapError as error:
        code, message = CODES.get(type(error), Code.INTERNAL), str(error)
    except TimeoutError:
        code, message = Code.DEADLINE_EXCEEDED, f"{method} did not finish in time"
    except Exception:
        if context.cancelled():
            return
        log.exception("a call failed", method=method)
        code, message = Code.INTERNAL, "an internal error: see the service's log"
    finally:
        call.deadline = 0
        _SECONDS.labels(method, code.name).observe(time.monotonic() - start)
    if code != Code.OK:
        await context.abort(code, message[:1000], (("endcap-error", "1"),))


async def _in_thread(items: Iterator[Any]) -> AsyncIterator[Any]:
    while (item := await asyncio.to_thread(next, items, None)) is not None:
        yield item
