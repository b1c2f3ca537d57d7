import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf, dpotri
from streambls.adaptive import rows
from streambls.adaptive.nodes import *
from streambls.adaptive.proposals import propose, draw_factors
from streambls.adaptive.state import *
from streambls.adaptive.tune import T, knobs
from streambls.compiled import aligned, bind, kernel
from streambls.inputs.scale import CENTRE, CLIP, GAIN
from streambls.inputs.slots import USED, SEEN, enlarged, has_room, new_inputs, new_slots
from streambls.readout.head import count_outputs, new_work, output_room, with_room
from streambls.readout.recursion import *
from streambls.readout.reshaping import narrow
from streambls.storage import stored

def inverse(M):
    c, info = dpotrf(M, lower=1, clean=1)
    if info: raise np.linalg.LinAlgError
    P = dpotri(c, lower=1)[0]
    return P + np.tril(P, -1).T

def pad(a, axis, size, value=0):
    shape = list(a.shape); shape[axis] = size - shape[axis]
    return np.concatenate([a, np.full(shape, value, a.dtype)], axis)

@stored("adaptive-learner")
class AdaptiveLearner:
    def __init__(self, head, seed):
        C = output_room(head); slots = new_slots(); cap = len(slots.scales)
        self.rng = np.random.default_rng(seed)
        self.nodes_added = self.nodes_removed = 0
        self.links = np.zeros(0, np.int64)
        self.first = 0; self.has_past = False; self.interval = 8; self.budget = 0.; self.last = 0; self.log = []
        self.node_prior = 0.1
        W, M = T["window"], T["memory"]
        self.state = State(slots, np.full(cap, -1), np.zeros((cap, C)), np.zeros(cap), new_nodes(*blank_factors(2, 0)), np.ones(1) * 3, np.zeros(C),
            new_recursion(1, C), np.zeros((C, 8)), new_recursion(T["med_w"], C, T["med_g"]), new_recursion(T["fast_w"], C, T["fast_g"]), np.zeros((2, 4, C, 64)),
            np.zeros((W, 0)), np.zeros((W, C)), np.zeros(W), np.zeros(W), np.zeros((0, M), np.float32), np.zeros(0, np.float32), head, np.array([0, 1, 0, 0, 0]), np.zeros(5), knobs())
        self._run = None

    def __getstate__(self):
        return self.__dict__ | {"_run": None, "_work": None, "log": []}

    def _bind(self):
        s = self.state = aligned(self.state)
        C, M = max(len(s.offset), 2), s.memory_inputs.shape[1]
        f = np.float32
        self._work = aligned(Work(new_inputs(s.slots), np.zeros(len(s.nodes.weights), f), np.zeros(len(s.nodes.shapes), f), np.zeros(len(s.nodes.gains), f), np.zeros((4, s.copies.shape[3])),
            np.zeros((N_EXPERTS, C)), np.zeros((N_EXPERTS, C)), np.zeros((5, C)), new_work(s.head), np.zeros(M, f), np.zeros(M, f), None, np.zeros(16, np.int32), getattr(self, 'debug', np.zeros((0, 0, 0)))))
        self._work = self._work._replace(bits=self._work.nearness.view(np.int32))
        e = np.zeros((1, 1))
        self._run = bind(rows.run, (s, self._work), self.links, e, e, e, 0)
        return self._run

    def set(self, **changes):
        self.state = self.state._replace(**changes); self._run = None

    @property
    def n_nodes(self): return len(self.state.nodes.gains)

    def run(self, keys, values, lessons, out):
        row = 0
        while True:
            row, total = (self._run or self._bind())(keys, values, lessons, out, row)
            if total >= 0:
                self._link(total)
                if self.state.counters[LEARNED] >= self.state.counters[REVIEW_AT]:
                    self._review()
            elif row < len(lessons):
                s = self.state; slots = enlarged(s.slots); cap = len(slots.scales)
                self.set(slots=slots, link_of=pad(s.link_of, 0, cap, -1), tail_weights=pad(s.tail_weights, 0, cap), tail_precision=pad(s.tail_precision, 0, cap))
            if row == len(lessons): return

    def make_room(self, C):
        s = self.state
        self.set(head=with_room(s.head, C), tail_weights=pad(s.tail_weights, 1, C), offset=pad(s.offset, 0, C), slow=with_outputs(s.slow, C), tracker=pad(s.tracker, 0, C), medium=with_outputs(s.medium, C),
            fast=with_outputs(s.fast, C), copies=pad(s.copies, 2, C), window_targets=pad(s.window_targets, 1, C))

    def _link(self, total):
        s = self.state; inputs = self._work.inputs
        new = np.flatnonzero(s.link_of[inputs.slots[:total]] < 0)[: MAX_LINKS - len(self.links)]
        if not len(new): return
        self._relink(np.arange(len(self.links)), inputs.slots[new])
        s = self.state
        s.window_raw[(s.counters[LEARNED] - 1) % len(s.window_raw), -len(new):] = inputs.raw[new]

    def _relink(self, keep, slots):
        s = self.state; d = len(self.links); k = len(slots); width = len(s.prior); nd = len(keep) + k
        P, W = posterior(s.slow, width)
        dropped = np.setdiff1d(np.arange(d), keep)
        s.tail_weights[self.links[dropped]] = W[1 + dropped] * s.prior[1 + dropped, None]
        s.link_of[self.links] = -1
        origin = np.concatenate([[0], 1 + keep, np.full(k, -1), np.arange(1 + d, width)])
        P, W = _carry(P, W, origin)
        prior = np.where(origin < 0, np.median(s.prior[1:1 + d]) if d else 1 / np.sqrt(k), s.prior[origin])
        W[origin < 0] = s.tail_weights[slots] / prior[origin < 0, None]
        self.links = np.append(self.links[keep], slots)
        s.link_of[self.links] = np.arange(nd)
        self.set(nodes=s.nodes._replace(weights=pad(s.nodes.weights[np.r_[0, 1, 2 + keep]], 0, 2 + nd)), window_raw=pad(s.window_raw[:, keep], 1, nd, np.nan),
            memory_inputs=pad(s.memory_inputs[keep], 0, nd), metric=pad(s.metric[keep], 0, nd, 1 / nd if not d else s.metric.mean()))
        self._install(P, W, prior, origin)

    def _install(self, P, W, prior, origin):
        s = self.state; C = len(s.offset)
        slow = from_posterior(P, pad(W, 1, C)); size = len(slow.pending)
        def moved(r):
            m = len(r.pending); o = pad(origin[:m], 0, m, -1); o = np.where(o >= m, -1, o)
            return from_posterior(*_carry(*posterior(r, m), o), r.decay)
        tracker = np.zeros((C, size))
        if T.get("keep_tracker", 0):
            tracker[:, :len(origin)] = np.where(origin < 0, 0, s.tracker[:, origin] * s.prior[origin] / prior)
        copies = np.zeros((2, 4, C, max(size, 64)))
        copies[:, SLOW, :, :size] = slow.weights
        self.set(slow=slow, prior=prior, tracker=tracker, medium=moved(s.medium), fast=moved(s.fast), copies=copies)

    def _review(self):
        s = self.state; learned = int(s.counters[LEARNED]); C = count_outputs(s.head); d = len(self.links); rng = self.rng
        size = len(s.window_weights)
        if learned - self.first > size:
            self.first = learned - size; self.has_past = True
        at = np.arange(self.first, learned) % size; n = len(at)
        scales = s.slots.scales[self.links]
        z = np.nan_to_num(((s.window_raw[at] - scales[:, CENTRE]) * scales[:, GAIN]).clip(-CLIP, CLIP))
        read = np.empty((n, 2 + d), np.float32); read[:, 2:] = z; read[:, 1] = np.einsum("ij,ij->i", z, z)
        root = np.sqrt(s.window_weights[at])[:, None]
        Y = s.window_targets[at, :C]
        if C == 1 and n >= 8:
            lo, hi = np.quantile(Y, [max(0.01, 1.01 / (n - 1)), 1 - max(0.01, 1.01 / (n - 1))])
            if hi > lo: Y = Y.clip(lo - 10 * (hi - lo), hi + 10 * (hi - lo))
        prior = s.prior.copy(); width = len(prior)
        A = np.hstack([np.ones((n, 1)), z, evaluate(s.nodes, read)]); A *= prior
        if C > 1 and T["drag"]:
            S = A @ s.slow.weights[:C, :width].T + s.offset[:C]
            Y = np.where((Y > 0.5) == (S > Y), Y + T["drag"] * (S - Y), Y)
            root = root * np.where(np.square(Y - S).sum(axis=1) < 0.01, np.sqrt(T["w0"]), 1)[:, None]
        offset = Y.mean(axis=0); shift = offset - s.offset[:C]; s.offset[:C] = offset
        Y = (Y - offset) * root
        A *= root
        I = np.eye(width)
        # Grams of nested recent stretches
        edges = [n] + [e for e in (1024, 512, 256, 128, 64, 32) if e <= n * 0.7] if learned >= 128 else [n]
        grams, moments = {}, {}
        g, m, done = 0, 0, 0
        for e in edges[::-1]:
            block = slice(n - e, n - done)
            g = g + A[block].T @ A[block]; m = m + A[block].T @ Y[block]; done = e
            grams[e], moments[e] = g, m
        if self.has_past:
            P, W = posterior(s.slow, width); H = inverse(P); G = H - I; b = H @ W[:, :C] - np.outer(G[:, 0] / prior[0], shift)
        else:
            G, b = grams[n], moments[n]
        rows_eff = s.signals[EFFECTIVE_ROWS]
        alarmed = s.signals[SURPRISE] > s.knobs[7]
        forgot = None
        if len(edges) > 1:
            holds = [e for e in edges[1:] if e <= (32 if alarmed else max(32, min(256, self.interval // 4)))]
            h = holds[0] if holds else edges[-1]
            gap = min([e for e in edges if e >= h * (1 + T["gap"]) + s.counters[LAG] * 0.8] or [n])
            def loss(G, b):
                return np.square(Y[n - h:] - A[n - h:] @ np.linalg.solve(G - grams[gap] + I, b - moments[gap])).sum(axis=1)
            base = loss(G, b); best = base.mean()
            for e in edges:
                if e <= gap or (e == n and not self.has_past): continue
                rho = min(0.5, T.get("rho", 0.1) * e / max(rows_eff, 1))
                l = loss(rho * G + (1 - rho) * grams[e], rho * b + (1 - rho) * moments[e])
                score = l.mean() + T["tsig"] * (l - base).std() / np.sqrt(h) + T.get("fm", 0.0) * np.square(s.window_losses[at]).sum() / s.window_losses[at].sum() / h
                if score < best: best, forgot = score, (e, rho)
            if forgot:
                e, rho = forgot
                G, b = rho * G + (1 - rho) * grams[e], rho * b + (1 - rho) * moments[e]
                self.has_past = True; self.first = learned - e
                s.signals[EFFECTIVE_ROWS] = rows_eff = rho * rows_eff + (1 - rho) * e
                A, Y, read, root, n = A[-e:], Y[-e:], read[-e:], root[-e:], e
        Gw, bw = grams[n], moments[n]
        dof = max(C - 1, 1)
        unit = np.sqrt(np.square(Y).mean()) + 1e-150
        Y, b, bw = Y / unit, b / unit, bw / unit
        P = inverse(G + I); W = P @ b
        noise = 1.
        floor = min(s.window_losses[at[-max(n // 2, 1):]].mean() / unit**2 / dof, 1) * T['nfrac'] + 1e-8 + T['cfloor'] * (C > 1) / n
        if n >= 8:
            for _ in range(1 if n > 256 else 2):
                used = 1 - np.diag(P)
                noise = (np.square(Y - A @ W).sum() / dof + 1e-8 * n) / max(n - used.sum() * n / max(rows_eff, n), n / 10)
                noise = max(noise, floor)
                energy = np.square(W).sum(axis=1) / dof / noise * prior**2
                new = prior**2
                for group in (slice(1, 1 + d), slice(1 + d, None)):
                    if len(energy[group]):
                        typical = (energy[group].sum() + 0.1) / (used[group].sum() + 1)
                        nu = T["nu"] / dof
                        new[group] = (energy[group] + nu * typical * T.get("shr", 1)) / (used[group] + nu)
                new[0] = max(new[0], 10 * new[1:].max(initial=0))
                new = np.sqrt(new.clip(1e-5, T['pmax'] if C > 1 else 1e4)); f = new / prior; prior = new
                ff = np.outer(f, f); G = G * ff; Gw = Gw * ff; b = b * f[:, None]; bw = bw * f[:, None]; A = A * f
                P = inverse(G + I); W = P @ b
        origin = np.arange(width); nodes = s.nodes; gained = 0; added = 0
        if n >= 16 and d and learned >= T.get("grow_from", 16):
            effect = np.square(W).sum(axis=1) * prior**2
            share = np.square(factors(nodes)[0][2:]); share = (share / (share.sum(axis=0) + 1e-20)).sum(axis=1)
            rel = np.sqrt(effect[1:1 + d] * np.square(read[:, 2:]).mean(axis=0) + share @ effect[1 + d:]) + 1e-20; rel /= rel.sum()
            s.metric[:] = (T["metric"] * rel + (1 - T["metric"]) / d) * T.get("mscale", 4)
            rel = T["imp"] * rel + (1 - T["imp"]) / d
            for _ in range(T["rounds"]):
                I = np.eye(len(P))
                Pw = inverse(Gw + I) if self.has_past else P
                E = Y - A @ (Pw @ bw)
                noise = (np.square(E).sum() / dof + 1e-8 * n) / max(n - len(P) + np.trace(Pw), n / 10)
                noise = max(noise, floor)
                lack = max(0, min(T["seedn"], n * T.get("seedr", 1)) - len(nodes.gains))
                blind = T.get("blind", 1) and lack and _ == 0
                if blind:
                    bw_, bs_ = blank_factors(2 + d, lack)
                    bw_[:, 0], bs_[0] = draw_factors(rng, read, Y.astype(np.float32), np.ones((n, 1), np.float32), np.ones(d), lack, T.get("bkinds", [2, 2, 2, 0.01, 1]), T.get("bmin", 0.5))
                    cand = new_nodes(bw_, bs_); cand, F = normalised(cand, evaluate(cand, read))
                else:
                    cand, F = propose(rng, nodes, read, Y.astype(np.float32), (E * root).astype(np.float32), rel, T["nfin"])
                p0 = np.sqrt(np.mean(prior[1 + d:] ** 2) if len(nodes.gains) else np.mean(prior[1:] ** 2) / 2) * T["newp"]
                p0 = max(p0, T.get("pmin", 0.1))
                F = F * (root * p0)
                cross = A.T @ F; D = Pw @ cross; FF = F.T @ F
                Cm = FF - cross.T @ D + np.eye(len(FF)); mom = F.T @ E
                picks = np.zeros(T["picks"], np.int64)
                R2 = np.square(F - A @ D) if T.get("sand", 1) == 1 else np.square(F)
                e2 = np.square(E).sum(axis=1)
                local = np.maximum((e2 @ R2) / (R2.sum(axis=0) + 1e-20) / (e2.mean() + 1e-30), T.get("lmin", 0.5)) if T.get("sand", 1) else np.ones(len(FF))
                k = _greedy(Cm.copy(), mom.copy(), local, noise * (dof - 1 + T["tau"] * (1 + np.sqrt(dof)) / 2), 0 if T.get("blind", 1) else min(lack, n // 2), picks)
                if blind: k, picks = lack, np.arange(lack)
                if not k: break
                picks = picks[:k]; ix = np.ix_(picks, picks)
                Ci = inverse(Cm[ix]); V = Ci @ mom[picks]; D = D[:, picks]; side = -D @ Ci
                gained += (V * mom[picks]).sum() / noise / dof / n
                P, W = np.block([[P - side @ D.T, side], [side.T, Ci]]), np.vstack([W - D @ V, V])
                Gw = np.block([[Gw, cross[:, picks]], [cross[:, picks].T, FF[ix]]]); bw = np.vstack([bw, F[:, picks].T @ Y]); A = np.hstack([A, F[:, picks]])
                nodes = join(nodes, take(cand, picks)); prior = np.append(prior, np.full(k, p0)); origin = np.append(origin, np.full(k, -1)); added += k
                if (V * mom[picks]).sum() / noise / dof / n < T["rmin"]: break
            gone = np.zeros(len(P), np.bool_); gone[:1 + d] = True
            _backward(P, W, gone, len(nodes.gains) - T["max_nodes"], (len(nodes.gains) - T["seedn"]) * (not T.get('nodrop', 0)), noise * dof * T["tau_drop"])
            gone[:1 + d] = False
            keep = np.flatnonzero(~gone)
            if T.get("sort", 1):
                useful = np.square(W[keep]).sum(axis=1) * prior[keep] ** 2
                keep = np.append(keep[:1 + d], keep[1 + d:][np.argsort(-useful[1 + d:])])
            P, W, prior, origin = P[np.ix_(keep, keep)], W[keep], prior[keep], origin[keep]
            nodes = take(nodes, keep[1 + d:] - 1 - d)
            self.nodes_added += added; self.nodes_removed += int(gone.sum())
        self.set(nodes=nodes)
        self._install(P, W * unit, prior, origin)
        m = min(n, T["memory"]); s.memory_inputs[:, np.arange(learned - m, learned) % T["memory"]] = read[-m:, 2:].T
        if s.slots.counters[USED] > d and n >= 64:
            used = s.slots.counters[USED]
            power = np.square(s.tail_weights[:used]).sum(axis=1) / unit**2
            ev = np.where(s.link_of[:used] < 0, (power * s.tail_precision[:used] / noise / dof - 6) / min(learned, 4096), 0) * noise * dof
            top = np.argsort(-ev)[:16]
            have = (effect[1:1 + d] * np.square(read[:, 2:]).mean(axis=0) + share @ effect[1 + d:])
            low = np.argsort(have)[:len(top)]
            swap = ev[top] > 2 * have[low]
            if swap.any(): self._relink(np.setdiff1d(np.arange(d), low[swap]), top[swap])
        # schedule
        self.budget = min(self.budget + (learned - self.last) * T["income"], 8192) - (n + 400) * (learned > T.get("free", 4096)); self.last = learned
        self.interval = max(n * (T["growth"] - 1), 3) if (forgot or learned <= T.get("free", 4096)) else min(self.interval * (1 if gained > T.get("gmin", 0.05) else 2), T["maxint"])
        if not forgot: self.interval = max(self.interval, min(n * (T["growth"] - 1), 1024))
        wait = max(0, -self.budget / T["income"])
        self.interval = int(self.interval)
        s.counters[REVIEW_AT] = learned + max(self.interval, wait); s.counters[ALARM_FROM] = learned + max(wait, 64); s.signals[SURPRISE] = 0
        self.log.append((learned, n, bool(alarmed), forgot and forgot[0], added, len(nodes.gains), round(float(gained), 3)))

def _carry(P, W, origin):
    new = origin < 0
    P = P[np.ix_(origin, origin)]; W = W[origin]
    P[new] = 0; P[:, new] = 0; P[new, new] = 1; W[new] = 0
    return P, W

@kernel
def _greedy(C, m, local, threshold, forced, picks):
    n = len(C)
    for turn in range(len(picks)):
        best, gain = -1, -1.0
        for j in range(n):
            if C[j, j] > 0.5:
                g = 0.0
                for c in range(m.shape[1]): g += m[j, c] ** 2
                g /= C[j, j] * local[j]
                if g > gain: best, gain = j, g
        if best < 0 or (gain < threshold and turn >= forced): return turn
        picks[turn] = best
        _eliminate(C, m, best)
    return len(picks)

@kernel
def _eliminate(C, m, best):
    pivot = C[best]
    for j in range(len(C)):
        if j != best:
            f = C[j, best] / C[best, best]; row = C[j]
            for k in range(len(C)): row[k] -= f * pivot[k]
            for c in range(m.shape[1]): m[j, c] -= f * m[best, c]
    for k in range(len(C)): pivot[k] = 0

@kernel
def _backward(P, W, gone, forced, most, threshold):
    for turn in range(most):
        best, cost = -1, np.inf
        for j in range(len(P)):
            if not gone[j]:
                g = 0.0
                for c in range(W.shape[1]): g += W[j, c] ** 2
                g /= P[j, j]
                if g < cost: best, cost = j, g
        if best < 0 or (cost > threshold and turn >= forced): return
        gone[best] = True
        _eliminate(P, W, best)
