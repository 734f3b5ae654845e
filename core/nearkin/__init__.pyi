# The public names. `__init__.py` reads the imports from nearkin here, to load them on first use.
# Names from nearkin_plugins are for editors: at run time, the registry finds them.
from nearkin.context import Context as Context
from nearkin.dispatch import Choice as Choice
from nearkin.dispatch import Role as Role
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
from nearkin.kinds.features import ExtractionProblem as ExtractionProblem
from nearkin.kinds.features import Features as Features
from nearkin.kinds.features import extract_features as extract_features
from nearkin.kinds.index.index import Index as Index
from nearkin.kinds.index.index import build_index as build_index
from nearkin.kinds.index.structure import IndexProblem as IndexProblem
from nearkin.kinds.index.structure import Neighbors as Neighbors
from nearkin.kinds.index.structure import RadiusNeighbors as RadiusNeighbors
from nearkin.kinds.index.structure import SearchProblem as SearchProblem
from nearkin.kinds.index.structure import Structure as Structure
from nearkin.method import Builder as Builder
from nearkin.method import Command as Command
from nearkin.method import Method as Method
from nearkin.method import Searcher as Searcher
from nearkin.method import Step as Step
from nearkin.method import Type as Type
from nearkin.progress import Progress as Progress
from nearkin.registry import register as register
from nearkin.storage import load as load

__version__: str

def get_include() -> str: ...
