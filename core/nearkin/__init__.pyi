# The public names. `__init__.py` reads the imports from nearkin here, to load them on first use.
# Names from nearkin_plugins are for editors: at run time, the registry finds them.
from nearkin.batch import Batch as Batch
from nearkin.context import Context as Context
from nearkin.dispatch import Choice as Choice
from nearkin.dispatch import Role as Role
from nearkin.drawing import draw_matches as draw_matches
from nearkin.errors import CancelledError as CancelledError
from nearkin.errors import Error as Error
from nearkin.errors import FormatError as FormatError
from nearkin.errors import InputError as InputError
from nearkin.errors import MissingExtraError as MissingExtraError
from nearkin.errors import PluginError as PluginError
from nearkin.errors import TooLargeError as TooLargeError
from nearkin.hookspecs import API_VERSION as API_VERSION
from nearkin.hookspecs import hookimpl as hookimpl
from nearkin.io.images import ImageLike as ImageLike
from nearkin.io.vectors import read_vectors as read_vectors
from nearkin.kinds.clusters import Clustering as Clustering
from nearkin.kinds.clusters import ClusterProblem as ClusterProblem
from nearkin.kinds.clusters import assign_clusters as assign_clusters
from nearkin.kinds.clusters import kmeans as kmeans
from nearkin.kinds.dense_crf import DenseCRF as DenseCRF
from nearkin.kinds.disparity import StereoProblem as StereoProblem
from nearkin.kinds.encoders import Encoder as Encoder
from nearkin.kinds.encoders import EncodingProblem as EncodingProblem
from nearkin.kinds.encoders import Gallery as Gallery
from nearkin.kinds.encoders import Signature as Signature
from nearkin.kinds.encoders import encode_features as encode_features
from nearkin.kinds.encoders import score_signatures as score_signatures
from nearkin.kinds.encoders import train_encoder as train_encoder
from nearkin.kinds.features import ExtractionProblem as ExtractionProblem
from nearkin.kinds.features import Features as Features
from nearkin.kinds.features import extract_features as extract_features
from nearkin.kinds.fields import Field as Field
from nearkin.kinds.fields import PatchProblem as PatchProblem
from nearkin.kinds.fields import match_patches as match_patches
from nearkin.kinds.filters import Filter as Filter
from nearkin.kinds.filters import FilterProblem as FilterProblem
from nearkin.kinds.filters import build_filter as build_filter
from nearkin.kinds.filters import gaussian_filter as gaussian_filter
from nearkin.kinds.geometry import Geometry as Geometry
from nearkin.kinds.geometry import GeometryProblem as GeometryProblem
from nearkin.kinds.geometry import verify as verify
from nearkin.kinds.graphs import Affinity as Affinity
from nearkin.kinds.graphs import Assignment as Assignment
from nearkin.kinds.graphs import GraphProblem as GraphProblem
from nearkin.kinds.graphs import match_graphs as match_graphs
from nearkin.kinds.index.index import Index as Index
from nearkin.kinds.index.index import build_index as build_index
from nearkin.kinds.index.structure import IndexProblem as IndexProblem
from nearkin.kinds.index.structure import Neighbors as Neighbors
from nearkin.kinds.index.structure import RadiusNeighbors as RadiusNeighbors
from nearkin.kinds.index.structure import SearchProblem as SearchProblem
from nearkin.kinds.index.structure import Structure as Structure
from nearkin.kinds.matches import Matches as Matches
from nearkin.kinds.matches import MatchProblem as MatchProblem
from nearkin.kinds.matches import match_descriptors as match_descriptors
from nearkin.kinds.motion import FlowProblem as FlowProblem
from nearkin.kinds.motion import flow as flow
from nearkin.kinds.mrf import MRF as MRF
from nearkin.kinds.mrf import InferenceProblem as InferenceProblem
from nearkin.kinds.mrf import Labeling as Labeling
from nearkin.kinds.mrf import Model as Model
from nearkin.kinds.mrf import Potts as Potts
from nearkin.kinds.mrf import RobustTruncated as RobustTruncated
from nearkin.kinds.mrf import Truncated as Truncated
from nearkin.kinds.mrf import infer as infer
from nearkin.kinds.positions import Positions as Positions
from nearkin.method import Builder as Builder
from nearkin.method import Command as Command
from nearkin.method import ImageMatcher as ImageMatcher
from nearkin.method import Method as Method
from nearkin.method import Searcher as Searcher
from nearkin.method import Step as Step
from nearkin.method import Type as Type
from nearkin.pipeline.pipeline import Pipeline as Pipeline
from nearkin.progress import Progress as Progress
from nearkin.registry import register as register
from nearkin.storage import load as load
from nearkin_plugins.basics.steps import list_photos as list_photos
from nearkin_plugins.basics.steps import pair_up as pair_up
from nearkin_plugins.basics.steps import read_image as read_image
from nearkin_plugins.bilateral.job import bilateral as bilateral
from nearkin_plugins.classifier.estimator import ImageClassifier as ImageClassifier
from nearkin_plugins.classifier.steps import classify_photos as classify_photos
from nearkin_plugins.classifier.steps import train_classifier as train_classifier
from nearkin_plugins.colmap.database import write_colmap as write_colmap
from nearkin_plugins.colmap.job import export_colmap as export_colmap
from nearkin_plugins.colmap.pairs import match_pairs as match_pairs
from nearkin_plugins.colmap.pairs import pick_pairs as pick_pairs
from nearkin_plugins.colmap.pairs import verify_pairs as verify_pairs
from nearkin_plugins.colmap.views import find_cameras as find_cameras
from nearkin_plugins.colmap.views import read_view as read_view
from nearkin_plugins.graph_jobs.files import read_points as read_points
from nearkin_plugins.kdtree.search import count_visits as count_visits
from nearkin_plugins.kernels.projection import Projection as Projection
from nearkin_plugins.kernels.projection import fit_projection as fit_projection
from nearkin_plugins.kernels.projection import project as project
from nearkin_plugins.neighbors.transformer import NeighborsTransformer as NeighborsTransformer
from nearkin_plugins.nl_means.job import estimate_noise as estimate_noise
from nearkin_plugins.nl_means.job import nl_means as nl_means
from nearkin_plugins.parts.detection import Detection as Detection
from nearkin_plugins.parts.model import PartModel as PartModel
from nearkin_plugins.parts.model import find_parts as find_parts
from nearkin_plugins.photo_index.duplicates import DuplicateGroup as DuplicateGroup
from nearkin_plugins.photo_index.index import PhotoIndex as PhotoIndex
from nearkin_plugins.photo_index.index import find_duplicates as find_duplicates
from nearkin_plugins.photo_index.index import search_photos as search_photos
from nearkin_plugins.photo_index.search import Hit as Hit
from nearkin_plugins.shards.sharded import ShardedIndex as ShardedIndex
from nearkin_plugins.shards.sharded import search_shards as search_shards
from nearkin_plugins.stereo.job import stereo as stereo
from nearkin_plugins.synthesis.inpainting import inpaint as inpaint
from nearkin_plugins.synthesis.morphing import morph as morph
from nearkin_plugins.synthesis.retargeting import retarget as retarget
from nearkin_plugins.synthesis.voting import reconstruct as reconstruct
from nearkin_plugins.two_view.job import ImageMatch as ImageMatch
from nearkin_plugins.two_view.job import match_images as match_images
from nearkin_plugins.vectors.compare import IndexComparison as IndexComparison
from nearkin_plugins.vectors.compare import compare_indexes as compare_indexes
from nearkin_plugins.vectors.steps import add_vectors as add_vectors
from nearkin_plugins.vectors.steps import remove_vectors as remove_vectors
from nearkin_plugins.vectors.steps import search_index as search_index
from nearkin_plugins.vectors.steps import search_radius as search_radius
from nearkin_plugins.vectors.steps import tune_index as tune_index

build_shards = ShardedIndex.build
grid_mrf = MRF.grid
index_photos = PhotoIndex.build
mrf = MRF
part_model = PartModel
read_mrf = MRF.read
truncated = Truncated
dense_crf = DenseCRF.from_image
problem_from_affinity = GraphProblem.from_affinity
problem_from_graphs = GraphProblem.from_graphs
problem_from_points = GraphProblem.from_points
problem_from_qap = GraphProblem.from_qap
read_graph_problem = GraphProblem.read

__version__: str

def get_include() -> str: ...
