import json, os
import numpy as np
T = dict(tracker=200., tdecay=0.998, med_g=0.999, med_p=10., fast_g=0.9, fast_p=10., med_w=48, fast_w=32, mem_age=0.05, mem_res=0., mem_floor=0.3,
 window=2048, memory=128, max_nodes=112, tau=6., tau_drop=1., nb=96, npar=64, nfin=64, rounds=1, nu=4., income=0.5, newp=1., seedn=24, growth=2., tsig=1.5, imp=0.5, maxint=8192, alarm=30., metric=0.5, picks=32)
T.update(nfrac=0.7,cfloor=1.,pmax=10.,drag=0.,w0=1.,dragt=0.,pow=4.,aged_floor=0.1,mem_floor=0.05,mem_age=0.1,memory=512,window=1024,seedn=48,rounds=2,gap=1,rmin=0.0,income=1.)
T.update(drag=1.,dragt=1.,pow=3.,metric=0.8,nfrac=1.,pmax=1.)
T.update(sand=2)
T.update(bkinds=[3,2,2,0.01,0.3],bmin=0.5,med_w=32,fast_w=24,med_p=5.,tracker=300.,nu=2.)
T.update(fm=1.,mem_res=0.1)
T.update(json.loads(os.environ.get("TUNE", "{}")))
def knobs():
    return np.array([T[k] for k in ("tracker","tdecay","med_p","fast_p","mem_age","mem_res","mem_floor","alarm","drag","w0","dragt","pow","aged_floor")], float)
