"""From a matrix of inputs to a matrix of node activations, with one file for each kind of network."""

from streambls.nodes.autoencoder import AutoEncoderELM
from streambls.nodes.broad import BroadNetwork
from streambls.nodes.cascade import Cascade
from streambls.nodes.convolution import ConvolutionalNetwork
from streambls.nodes.elm import ELM
from streambls.nodes.network import Network

__all__ = ["ELM", "AutoEncoderELM", "BroadNetwork", "Cascade", "ConvolutionalNetwork", "Network"]
