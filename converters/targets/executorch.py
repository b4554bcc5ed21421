import torch
from torch import nn, Tensor
from executorch.exir.lowered_backend_module import LoweredBackendModule, get_lowered_backend_modules
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.schema import DelegateCall
from converters.rewrites.recurrence import Step
from converters.targets.xnnpack import delegated, BACKEND
from edge.models.surgery import replaced

class Shapes(nn.Module):
    def forward(self, ahead, back, *state):
        return tuple(s.clone() for s in state)

def lower(model, example, meta={}):
    import copy
    model = copy.deepcopy(model)
    inputs = {}
    hooks = [m.register_forward_pre_hook(lambda m, a: inputs.__setitem__(m, a)) for m in model.modules() if isinstance(m, Step)]
    model(example)
    for h in hooks: h.remove()
    for name, m in list(model.named_modules()):
        if isinstance(m, Step):
            a = tuple(t.clone(memory_format=torch.contiguous_format) for t in inputs[m])
            e = delegated(torch.export.export(m, a)).exported_program()
            [real] = get_lowered_backend_modules(e.graph_module)
            print([n.args for n in e.graph.nodes if n.op != 'placeholder']) if 0 else 0
            real._original_exported_program = torch.export.export(Shapes(), a)
            model.set_submodule(name, real)
    e = delegated(torch.export.export(model, (example,)), meta)
    pte = deserialize_pte_binary(e.to_executorch().buffer)
    plan = next(p for p in pte.program.execution_plan if p.name == 'forward')
    first = {}
    for i in plan.chains[0].instructions:
        call = i.instr_args
        if isinstance(call, DelegateCall):
            d = plan.delegates[call.delegate_index]
            call.delegate_index = first.setdefault(pte.program.backend_delegate_data[d.processed.index].data, (len(first), d))[0]
    plan.delegates = [d for _, d in first.values()]
    from executorch.exir.schema import BackendDelegateInlineData
    pte.program.backend_delegate_data = [BackendDelegateInlineData(b) for b in first]
    for i, d in enumerate(plan.delegates): d.processed.index = i
    print([o.name for o in plan.operators], len(plan.delegates))
    return bytes(serialize_pte_binary(pte, extract_delegate_segments=True))
